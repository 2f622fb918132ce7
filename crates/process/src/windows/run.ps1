# Runs a job's script in either edition of PowerShell, and exits with the code of its last command.
$env:JOBWARDEN_RUNNER = $null
$ProgressPreference = 'SilentlyContinue'
$OutputEncoding = [Text.UTF8Encoding]::new($false)
# The console is the job's own. Its code page also tells other programs what to write.
try { [Console]::OutputEncoding = $OutputEncoding; [Console]::InputEncoding = $OutputEncoding } catch { $Error.Clear() }

# Joins the variables named $prefix and a number, and removes them.
$__jobwarden_take = {
    param([string] $prefix)
    [string] $text = ''
    for ([int] $number = 1; ($part = [Environment]::GetEnvironmentVariable("$prefix$number")); $number++) {
        $text += $part
        $ExecutionContext.InvokeProvider.Item.Remove("env:$prefix$number", $false)
    }
    $text
}
try {
    [string] $__jobwarden_text = & $__jobwarden_take JOBWARDEN_SCRIPT_
    # Parsed alone first, so that a syntax error quotes only the job's own lines.
    $null = [scriptblock]::Create($__jobwarden_text)
    $__jobwarden_script = [scriptblock]::Create("$__jobwarden_text`n`n`$__jobwarden_ok = `$?")
} catch {
    [Console]::Error.WriteLine($_.Exception.GetBaseException().Message)
    exit 1
}
. ([scriptblock]::Create((& $__jobwarden_take JOBWARDEN_STATE_)))

$__jobwarden_ok = $null
# Without Out-Default, an exit would drop a table that is still being laid out.
. $__jobwarden_script | Out-Default

# A `return` leaves the last command's outcome unknown.
[int] $__jobwarden_code = $ExecutionContext.SessionState.PSVariable.GetValue('LASTEXITCODE', 0)
if ($__jobwarden_ok) { exit 0 }
if ($__jobwarden_code -or $null -eq $__jobwarden_ok) { exit $__jobwarden_code }
# Windows PowerShell takes any line of a program's redirected stderr for a failure.
if ($Error.Count -and $Error[0] -is [Management.Automation.ErrorRecord] -and $Error[0].FullyQualifiedErrorId -like 'NativeCommandError*') { exit 0 }
exit 1
