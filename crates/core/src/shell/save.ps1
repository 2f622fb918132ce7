# Has PowerShell write its state to $env:JOBWARDEN_STATE_FILE as it exits, in the fields of save.sh.
#
# Those of this kind are: each name and value of the environment, an empty name, each name, declaration
# and text of the other variables, an empty name, and the same for each function.
# What a new shell has anyway is
# left out. No cmdlet can be relied on during the exit, so only the engine's own objects are used.
[string] $__jobwarden_file = $env:JOBWARDEN_STATE_FILE
$env:JOBWARDEN_STATE_FILE = $null
[hashtable] $__jobwarden_usual = @{}
foreach ($__jobwarden_item in $ExecutionContext.InvokeProvider.ChildItem.Get('variable:', $false)) {
    $__jobwarden_usual['$' + $__jobwarden_item.Name] = $true
}
foreach ($__jobwarden_item in $ExecutionContext.InvokeProvider.ChildItem.Get('function:', $false)) {
    $__jobwarden_usual[$__jobwarden_item.Name] = $__jobwarden_item.Definition
}

$null = Register-EngineEvent -SourceIdentifier PowerShell.Exiting -SupportEvent -Action {
    $session = $global:ExecutionContext.SessionState
    $automatic = '^(_|__jobwarden_.*|foreach|LASTEXITCODE|Matches|PSItem|switch)$'
    $fields = [Collections.Generic.List[string]]::new()
    $fields.AddRange([string[]] ('powershell', "$($session.Path.CurrentFileSystemLocation.ProviderPath)`n", '0'))
    foreach ($pair in [Environment]::GetEnvironmentVariables().GetEnumerator()) {
        $fields.AddRange([string[]] ($pair.Key, $pair.Value))
    }
    $fields.Add('')
    foreach ($variable in $session.InvokeProvider.ChildItem.Get('variable:', $false)) {
        [string] $name = $variable.Name
        $variable = $session.PSVariable.Get("global:$name")
        if ($null -eq $variable -or $name -match $automatic -or $global:__jobwarden_usual["`$$name"]) { continue }
        [string] $text = if ($variable.Value -is [string]) { $variable.Value.Replace("`0", '') } else { '' }
        $xml = [Management.Automation.PSSerializer]::Serialize($variable.Value)
        $xml = [Management.Automation.Language.CodeGeneration]::EscapeSingleQuotedStringContent($xml)
        $fields.AddRange([string[]] ($name, "`${$name} = [Management.Automation.PSSerializer]::Deserialize('$xml')`n", $text))
    }
    $fields.Add('')
    foreach ($function in $session.InvokeProvider.ChildItem.Get('function:', $false)) {
        if ($function.ModuleName -or $global:__jobwarden_usual[$function.Name] -ceq $function.Definition) { continue }
        $fields.AddRange([string[]] ($function.Name, "`${function:$($function.Name)} = {$($function.Definition)}`n", ''))
    }
    $fields.AddRange([string[]] ('', 'end', ''))
    $bytes = [Text.Encoding]::UTF8.GetBytes($fields -join "`0")
    $file = [IO.File]::Open($global:__jobwarden_file, 'Open', 'Write', 'ReadWrite, Delete')
    $file.Write($bytes, 0, $bytes.Length)
    $file.Dispose()
}
