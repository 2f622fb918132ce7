# shellcheck shell=bash disable=SC1090,SC1091
# Reads the startup files as a login shell does, then ~/.bashrc if they have not read it, and reports
# what they set up. login.rs describes the report. Its functions are defined first, so that no alias
# of the profile changes them.
__jobwarden_report() (
    builtin trap - DEBUG ERR RETURN
    builtin set +aeuvxT
    builtin unset IFS
    builtin set -f
    builtin printf '\0jobwarden-definitions\0'
    [[ $BASH_VERSION != 3.* ]] || builtin printf 'old-bash\0\0\0'
    for __jobwarden_name in $(builtin compgen -A function); do
        [[ $__jobwarden_name == __jobwarden_* || $__jobwarden_reserved == *" $__jobwarden_name "* ]] && continue
        builtin printf 'function\0%s\0' "$__jobwarden_name"
        builtin declare -f -- "$__jobwarden_name"
        builtin printf '\0'
    done
    for __jobwarden_name in $(builtin compgen -a); do
        [[ $__jobwarden_reserved == *" $__jobwarden_name "* ]] && continue
        builtin type -P -- "$__jobwarden_name" >/dev/null && continue
        builtin printf 'alias\0%s\0' "$__jobwarden_name"
        builtin alias -- "$__jobwarden_name"
        builtin printf '\0'
    done
    for __jobwarden_name in $(builtin compgen -v); do
        case $__jobwarden_name in
            __jobwarden_* | _ | BASH* | COMP_* | HIST* | PS[0-4] | PROMPT_COMMAND | OPTARG | OPTERR | OPTIND) continue ;;
            COLUMNS | LINES | LINENO | RANDOM | SRANDOM | SECONDS | EPOCH* | FUNCNAME | PIPESTATUS | DIRSTACK) continue ;;
            UID | EUID | PPID | GROUPS | SHELLOPTS | PWD | OLDPWD | SHLVL | PATH | TERM | TMOUT | MAILCHECK) continue ;;
        esac
        builtin printf 'variable\0%s\0' "$__jobwarden_name"
        builtin declare -p "$__jobwarden_name"
        builtin printf '\0'
    done
    builtin shopt -q extglob && builtin printf 'extglob\0\0\0'
    builtin printf '\0\njobwarden-env-begins\n'
    # macOS removes these from the environment of /usr/bin/env.
    for __jobwarden_name in $(builtin compgen -e DYLD_); do
        builtin printf '%s=%s\0' "$__jobwarden_name" "${!__jobwarden_name}"
    done
    /usr/bin/env -0
    builtin printf 'jobwarden-env-ends\n'
) >&97

# Runs before each command of the profile.
__jobwarden_watch() {
    [[ -n ${__jobwarden_has_rc-} || ! $1 -ef ~/.bashrc ]] || __jobwarden_has_rc=1
    if [[ $BASH_SUBSHELL == 0 && $BASH_COMMAND == exec\ [!\<\>0-9\{\&]* ]]; then
        __jobwarden_report
        exec >&97
    fi
}

__jobwarden_reserved=" $(compgen -b -k | while read -r word; do printf '%s ' "$word"; done)"
# A program that the profile leaves running must not print into the report.
exec 97>&1 >&2
set -T
trap '__jobwarden_watch "${BASH_SOURCE-}" "$_"' DEBUG
{
    [[ ! -r /etc/profile ]] || builtin . /etc/profile
    if [[ -r ~/.bash_profile ]]; then
        builtin . ~/.bash_profile
    elif [[ -r ~/.bash_login ]]; then
        builtin . ~/.bash_login
    elif [[ -r ~/.profile ]]; then
        builtin . ~/.profile
    fi
}
[[ -n ${__jobwarden_has_rc-} || ! -r ~/.bashrc ]] || builtin . ~/.bashrc
__jobwarden_report
builtin printf 'jobwarden-profile-ends\n' >&97
