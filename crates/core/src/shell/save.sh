# shellcheck shell=sh disable=SC2016,SC2154
# Writes a snapshot of the shell to the pipe $__jobwarden_pipe. A job writes one before its script and
# one after it, and their difference is what it has changed.
#
# Every field ends with a NUL: the shell's kind, its directory, its umask, the fields of that kind,
# and "end". Only builtins run, as PATH may be anything by now, and in a subshell, so that a trap of
# the job's own finds all as the job left it.
__jobwarden_snapshot() {
    [ -e "$__jobwarden_pipe" ] || return 0
    (
        set +aefuvx
        command trap - EXIT
        if [ -n "${BASH_VERSION-}" ]; then command printf 'bash\000'; else command printf 'sh\000'; fi
        eval "$__jobwarden_place"
        command printf '\000'
        if [ -n "${BASH_VERSION-}" ]; then
            eval "$__jobwarden_bash"
        else
            export -p
            command printf '\000'
            set
        fi
        command printf '\000end\000'
    ) >>"$__jobwarden_pipe"
}

# Writes the last snapshot, once, and keeps the exit code.
__jobwarden_save() {
    __jobwarden_code=$?
    if [ -z "${__jobwarden_saved-}" ]; then
        __jobwarden_saved=1
        __jobwarden_snapshot || :
    fi
    return "$__jobwarden_code"
}
# What follows the job's script.
__jobwarden_end=__jobwarden_save

# The directory and the umask.
__jobwarden_place='command pwd; command printf "\000"; command umask'

# The name, declaration and value of each variable, an empty name, the name, definition and flags of
# each function, an empty name, and whether extglob is on.
__jobwarden_bash='
    builtin trap - DEBUG ERR RETURN
    for __jobwarden_letter in _ {A..Z} {a..z}; do
        eval "set -- \"\${!$__jobwarden_letter@}\""
        for __jobwarden_name; do
            case $__jobwarden_name in __jobwarden_* | *[![:alnum:]_]*) continue ;; esac
            builtin printf "%s\000" "$__jobwarden_name"
            builtin declare -p "$__jobwarden_name"
            builtin printf "\000%s\000" "${!__jobwarden_name}"
        done
    done
    builtin printf "\000"
    builtin declare -F | while IFS=" " builtin read -r _ __jobwarden_flags __jobwarden_name; do
        case $__jobwarden_name in __jobwarden_*) continue ;; esac
        builtin printf "%s\000" "$__jobwarden_name"
        builtin declare -f -- "$__jobwarden_name"
        [[ $__jobwarden_flags == -f ]] || builtin printf "declare %s %q\n" "$__jobwarden_flags" "$__jobwarden_name"
        builtin printf "\000%s\000" "$__jobwarden_flags"
    done
    builtin printf "\000"
    builtin shopt -p extglob'

# Stands in for the job's `trap`, so that an EXIT trap of its own saves the state first.
__jobwarden_trap() {
    [ "${1-}" != -- ] || shift
    case $#:${1-} in
        0:* | [0-9]:-[a-zA-Z]*) command trap "$@"; return ;;
        1:* | [0-9]:[0-9] | [0-9]:[0-9][0-9]) set -- - "$@" ;;
    esac
    __jobwarden_action=$1 __jobwarden_status=0
    shift
    for __jobwarden_signal; do
        __jobwarden_text=$__jobwarden_action
        case $__jobwarden_signal in
            0 | [Ee][Xx][Ii][Tt])
                if __jobwarden_is_outermost; then
                    [ "$__jobwarden_text" != - ] || __jobwarden_text=
                    __jobwarden_text="{ __jobwarden_save; } 2>/dev/null && :; $__jobwarden_text"
                fi ;;
            # bash puts these back when a function that has reset them returns.
            ERR | DEBUG) [ "$__jobwarden_text" != - ] || __jobwarden_text= ;;
            # The return of the stand-in itself must not set it off.
            RETURN)
                [ "$__jobwarden_text" != - ] || __jobwarden_text=
                __jobwarden_text="case \${FUNCNAME-} in trap | __jobwarden_*) ;; *) $__jobwarden_text
                esac" ;;
        esac
        command trap -- "$__jobwarden_text" "$__jobwarden_signal" || __jobwarden_status=$?
    done
    return "$__jobwarden_status"
}

# A subshell's state is not the job's.
__jobwarden_is_outermost() {
    if [ -n "${BASH_VERSION-}" ]; then
        # shellcheck disable=SC3028 # Only bash gets here.
        [ "${BASH_SUBSHELL-0}" = 0 ]
    else
        [ "$(exec /bin/sh -c 'echo $PPID')" = $$ ]
    fi
}

trap '{ __jobwarden_save; } 2>/dev/null' EXIT
# As `sh`, bash finds no function by that name, and would keep an alias in the job's functions.
if [ -z "${BASH_VERSION-}" ]; then
    alias trap=__jobwarden_trap
elif [ -z "${POSIXLY_CORRECT-}" ]; then
    eval 'trap() { { __jobwarden_trap "$@"; } 2>/dev/null; }'
fi
