# shellcheck shell=sh disable=SC2016,SC2034
# Follows save.sh on Windows. Git Bash has its own spelling of its directory and of four variables,
# and the next job may be any program, so they are saved as Windows spells them.
__jobwarden_place='
    command pwd -W || command pwd
    printf "\000%s" 0
    if [ -x /usr/bin/cygpath ]; then
        [ -z "${PATH-}" ] || PATH=$(/usr/bin/cygpath -wp "$PATH")
        [ -z "${HOME-}" ] || HOME=$(/usr/bin/cygpath -w "$HOME")
        [ -z "${TEMP-}" ] || TEMP=$(/usr/bin/cygpath -w "$TEMP")
        [ -z "${TMP-}" ] || TMP=$(/usr/bin/cygpath -w "$TMP")
    fi'
