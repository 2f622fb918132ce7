# shellcheck shell=sh disable=SC2016,SC2154,SC3043
# Writes the shell's state to the pipe $__jobwarden_pipe, once, and keeps the last exit code.
#
# Every field ends with a NUL: the shell's kind, its directory, its umask, the fields of that kind,
# and "end". Only builtins run, as PATH may be anything by now, and in a subshell, so that a trap of
# the job's own finds all as the job left it.
__jobwarden_save() {
    __jobwarden_code=$?
    if [ -z "${__jobwarden_saved-}" ] && [ -e "$__jobwarden_pipe" ]; then
        __jobwarden_saved=1
        (
            set +aefuvx
            trap - EXIT
            if [ -n "${BASH_VERSION-}" ]; then printf 'bash\000'; else printf 'sh\000'; fi
            eval "$__jobwarden_place"
            printf '\000'
            if [ -n "${BASH_VERSION-}" ]; then
                eval "$__jobwarden_bash"
            else
                export -p
                printf '\000'
                set
            fi
            printf '\000end\000'
        ) >>"$__jobwarden_pipe"
    fi
    return "$__jobwarden_code"
}

# The directory and the umask.
__jobwarden_place='command pwd; printf "\000"; umask'

# The name, declaration and value of each variable, an empty name, whether extglob is on, and the
# functions.
__jobwarden_bash='
    trap - DEBUG ERR RETURN
    unset -f __jobwarden_save exit
    for __jobwarden_letter in _ {A..Z} {a..z}; do
        eval "set -- \"\${!$__jobwarden_letter@}\""
        for __jobwarden_name; do
            case $__jobwarden_name in __jobwarden_* | *[![:alnum:]_]*) continue ;; esac
            printf "%s\000" "$__jobwarden_name"
            declare -p "$__jobwarden_name"
            printf "\000%s\000" "${!__jobwarden_name}"
        done
    done
    printf "\000"
    shopt -p extglob
    printf "\000"
    declare -f'

trap '{ __jobwarden_save; } 2>/dev/null' EXIT
# The job may replace that trap with its own.
if [ -n "${BASH_VERSION-}" ] && [ -z "${POSIXLY_CORRECT-}" ]; then
    eval 'exit() {
        { local __jobwarden_last=$?; [ "$BASH_SUBSHELL" != 0 ] || __jobwarden_save || :; } 2>/dev/null
        builtin exit "${@-$__jobwarden_last}"
    }'
fi
