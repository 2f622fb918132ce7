# shellcheck shell=bash disable=SC2016,SC2034
# Writes the exit codes of the last pipeline's stages to the pipe $__jobwarden_pipe, and keeps the
# exit code. It is a subshell, which leaves the job's variables and arguments alone.
__jobwarden_codes='(
    set -- "$?" "${PIPESTATUS[@]}"
    if [ $# -gt 2 ] && [ -e "$__jobwarden_pipe" ]; then
        IFS=" "
        builtin printf "\000jobwarden-pipeline\000%s\000" "${__jobwarden_early-end} $*" >>"$__jobwarden_pipe"
    fi
    builtin exit "$1"
)'
