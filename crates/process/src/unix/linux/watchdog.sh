# shellcheck shell=sh
# Ends a system's jobs when its host dies. Only the host holds the other end of stdin.
#
# $1 is the start that all tags of the system share, and $2 is "tag" or "marker". For a job that no
# tag would find, the host writes "G<pid>=<tick>" (its group counts) or "S<pid>=<tick>" (its session
# and descendants count), where the tick is the latest at which that pid can have started. It takes
# that back with "-G<pid>" or "-S<pid>", and writes "done" when nothing is left.

# Prints each live process as TARGET:PID:START:KIND. TARGET is what to signal for it: its pid, its
# group, or nothing if the group has been named already. $found holds those of the last look.
select_members() {
    # shellcheck disable=SC2086
    seeds=$(grep -lsE "$pattern" /proc/[0-9]*/$file)
    # Each line starts with its file's name, which a process cannot forge through its own name. A
    # seed is read before and after its stat, so that the stat cannot be that of a stranger.
    # shellcheck disable=SC2016,SC2086
    { grep -asH '' /proc/[0-9]*/stat; grep -lsE "$pattern" /dev/null $seeds; } |
        awk -v before="$found" -v mode="$mode" -v looks="$looks" '
        # An id is not reused while it has a member, and the host held it until a moment ago.
        function is_held(kind, id) {
            if (!((kind id) in ENVIRON)) return 0
            if (id in start) return start[id] + 0 <= ENVIRON[kind id] + 0
            return looks == 0 || (kind id) in inhabited
        }
        { split($0, path, "/"); pid = path[3] }
        path[4] !~ /^stat:/ { seed[pid] = 1; next }
        {
            sub(/.*\) /, "")
            live[pid] = ($1 != "Z" && $1 != "X") || $18 > 1
            parent[pid] = $2; group[pid] = $3; session[pid] = $4; start[pid] = $20
        }
        END {
            if (NR == 0) exit 1
            for (i = split(before, list, " "); i > 0; i--) {
                split(list[i], part, ":"); pid = part[2]
                if (!(pid in start) || start[pid] != part[3]) continue
                inhabited["G" group[pid]] = inhabited["S" session[pid]] = 1
                if (part[4] == "tree") ours[pid] = 1
            }
            for (pid in start) {
                if (pid in seed) ours[pid] = 1
                # A marker can be copied into the session of a stranger. A tag is only inherited.
                if ((mode == "tag" && (pid in seed)) || is_held("S", session[pid]))
                    if (session[pid] > 1) sessions[session[pid]] = 1
            }
            do {
                grew = 0
                for (pid in start) {
                    if (pid in ours) {
                        if (session[pid] == pid && pid + 0 > 1 && !(pid in sessions))
                            grew = sessions[pid] = 1
                        continue
                    }
                    up = parent[pid]
                    if ((session[pid] in sessions) || ((up in ours) && start[up] + 0 <= start[pid] + 0))
                        grew = ours[pid] = 1
                }
            } while (grew)
            for (pid in start) {
                whole = (session[pid] in sessions) || is_held("G", group[pid])
                if (!live[pid] || pid + 0 <= 1 || !(whole || (pid in ours))) continue
                target = pid
                if (whole && group[pid] > 1) target = named[group[pid]]++ ? "" : "-" group[pid]
                printf "%s:%s:%s:%s ", target, pid, start[pid], (pid in ours) ? "tree" : "group"
            }
        }'
}

# For a machine without grep or awk, or with no process to spare: this starts none. It follows
# neither sessions nor parents.
look_unaided() {
    found=
    for dir in /proc/[0-9]*; do
        stat=
        while IFS= read -r line; do stat=$line; done <"$dir/stat"
        # shellcheck disable=SC2086
        set -- ${stat##*) }
        if [ "$#" -lt 20 ] || [ "$1${18}" = Z1 ]; then continue; fi
        pid=${dir#/proc/} text=
        eval "latest=\${G$pid:-\${S$pid:-0}}"
        # shellcheck disable=SC2154
        if [ "$latest" -gt 0 ] && [ "$latest" -ge "${20}" ]; then
            found="$found -$pid:$pid:${20}:group"
            continue
        fi
        while IFS= read -r line || { text=$text$line && false; }; do
            text=$text$line
        done <"$dir/$file"
        case $text in
        *"Max file locks            $prefix"?????????" "* | *"JOBWARDEN_JOB=$prefix"*)
            found="$found $pid:$pid:${20}:tree"
            ;;
        esac
    done
}

look() {
    found=$(select_members) || look_unaided
    looks=$((looks + 1))
}

signal() {
    for member in $found; do
        case ${member%%:*} in
        '' | 0 | 1 | -0 | -1) ;;
        *) kill "-$1" "${member%%:*}" ;;
        esac
    done
}

# Sets $now, in hundredths of a second.
clock() {
    if read -r now _ </proc/uptime; then now=${now%.*}${now#*.}; else now=$((looks * 5)); fi
}

sweep() {
    found='' looks=0 empty=0 kills=0
    # A shell that cannot fork exits.
    trap 'for _ in 1 2 3; do look_unaided; signal KILL; done' EXIT
    clock
    deadline=$((now + 200))
    while [ "$kills" -lt 60 ]; do
        look
        clock
        if [ -z "$found" ]; then
            # One look can miss a process that forks or execs meanwhile.
            [ "$((empty += 1))" -ge 2 ] && break
        elif [ "$now" -ge "$deadline" ] && [ "$looks" -gt 1 ]; then
            signal KILL
            empty=0 kills=$((kills + 1))
        elif [ "$empty" -gt 0 ] || [ "$looks" -eq 1 ]; then
            signal TERM
            signal CONT
            empty=0
        fi
        sleep 0.05 || sleep 1
    done
    trap - EXIT
}

watch() {
    while read -r line; do
        case $line in
        done) return ;;
        -*) unset "${line#-}" ;;
        *) export "${line?}" ;;
        esac
    done
    sweep
}

prefix=$1
mode=$2
[ "${#prefix}" -eq 10 ] || exit 1
case $mode in
tag) file=limits pattern="^Max file locks +${prefix}[0-9]{9} " ;;
*) file=environ pattern="JOBWARDEN_JOB=${prefix}[0-9]{9}" ;;
esac
# Whoever ends the host by its name or its cgroup would end the watchdog with it.
trap '' HUP INT QUIT TERM
# The watcher is an orphan from the start: an outer jobwarden that ends this host's descendants
# must leave it to do its work.
exec 3<&0
watch <&3 3<&- &
