# Ends a system's jobs when its host dies. Only the host holds the other end of stdin.
# The newest lines wait until then in a pipe, which is given in the place of stdout.
#
# $1 is the start that all tags of the system share, and $2 is "tag" or "marker". The host writes
# these lines, takes each back with "-" and its name, and writes "done" when nothing is left. <job>
# is the rest of a tag as a plain number, and a grace is in hundredths of a second.
#
#   J<job>=<time>:<grace>     The job starts no earlier than this.
#   S<pid>=<time>:<job>       Its command starts no later than this. Its session and descendants count.
#   G<pid>=<time>:<job>       The same, but only its group counts.
#   K<job>=<pid>:<time>:...   A scan has found these processes of it.
#   P<job>=<inode>:...        On Linux, its output goes to these pipes.
#   E<job>=<grace>            It has been asked to end already.
#
# The system's own part comes before this one. Its `end_jobs` keeps the live members in $found, and
# its `has_waited` says whether a grace has passed since $began. A member is TARGET:PID:START:KIND:JOB.
# TARGET is what to signal for it: its pid, its group, or nothing if the group has been named already.

# Sends the signal $1 to the target of the member $2.
send() {
    case ${2%%:*} in
    '' | 0 | 1 | -0 | -1) return 1 ;;
    *) kill "-$1" "${2%%:*}" ;;
    esac
}

# Sets $stage for the job $1: "unasked" or "asked" to end by the host, or "due" to be killed.
judge() {
    grace='' asked=''
    eval "grace=\${J$1:-200} asked=\${E$1:-}"
    grace=${asked:-${grace#*:}}
    if [ -n "$began" ] && has_waited "$grace"; then
        stage=due
    elif [ -n "$asked" ]; then
        stage=asked
    else
        stage=unasked
    fi
}

# Sends $1 to what was found at the stage $2, and sets $others if there is more at another.
signal() {
    others=
    for member in $found; do
        judge "${member##*:}"
        if [ "$stage" = "$2" ]; then send "$1" "$member"; else others=1; fi
    done
}

# Fails at "done".
take_lines() {
    while read -r line; do
        case $line in
        done) return 1 ;;
        -*) unset "${line#-}" ;;
        *) export "${line?}" ;;
        esac
    done
}

watch() {
    take_lines || return
    take_lines <&4
    found='' began='' looks=0 empty=0 kills=0
    end_jobs
}

# shellcheck disable=SC2034 # macOS has only the marker.
prefix=$1 containment=$2
[ "${#prefix}" -eq 10 ] || exit 1
# Whoever ends the host by its name or its cgroup would end the watchdog with it.
trap '' HUP INT QUIT TERM
# The watcher is an orphan from the start: an outer jobwarden that ends this host's descendants
# must leave it to do its work.
exec 3<&0 4<&1 6<&2 >/dev/null 2>&1
watch <&3 3<&- &
