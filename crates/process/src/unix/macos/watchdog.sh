# shellcheck shell=sh
# Ends a system's jobs when its host dies. Only the host holds the other end of stdin.
# The newest lines wait until then in a pipe, which is given in the place of stdout.
#
# $1 is the start that all markers of the system share. For each job the host writes
# "G<pid>=<time>" (its group counts) or "S<pid>=<time>" (its descendants count too), where the time
# is the latest microsecond at which that pid can have started. It takes that back with "-G<pid>" or
# "-S<pid>", and writes "done" when nothing is left. What follows a colon in those lines, and lines
# with other names, are for the script of Linux.
#
# The ps of macOS shows no sessions, so a job's session is known here only by its first group.

list() {
    echo "$1"
    TZ=UTC0 ps "$2" -o pid= -o ppid= -o pgid= -o stat= -o lstart= -o command=
}

# Prints each live process as TARGET:PID:START:KIND. TARGET is what to signal for it: its pid, its
# group, or nothing if the group has been named already. $found holds those of the last look.
select_members() {
    # ps prints the environment as more arguments. A stranger can have the marker as an argument,
    # so it counts only if the listings without the environment, before and after, both lack it.
    # shellcheck disable=SC2016
    { list before -axww; list environment -axwwE; list after -axww; } |
        awk -v last="$found" -v prefix="$prefix" -v looks="$looks" '
        function seconds(name, day, time, year,    month, days, part) {
            month = (index("JanFebMarAprMayJunJulAugSepOctNovDec", name) + 2) / 3
            if (month <= 2) { year--; month += 12 }
            days = 365 * year + int(year / 4) - int(year / 100) + int(year / 400)
            days += int((153 * (month - 3) + 2) / 5) + day - 719469
            split(time, part, ":")
            return sprintf("%.0f", days * 86400 + part[1] * 3600 + part[2] * 60 + part[3])
        }
        # An id is not reused while it has a member, and the host held it until a moment ago.
        function is_held(kind, id) {
            if (!((kind id) in ENVIRON)) return 0
            if (id in start) return start[id] * 1000000 <= ENVIRON[kind id] + 0
            return looks == 0 || (id in inhabited)
        }
        NF == 1 { listing = $1; next }
        $1 !~ /^[0-9]+$/ || $8 !~ /^[0-9]+:[0-9]+:[0-9]+$/ { next }
        {
            born = seconds($6, $7, $8, $9)
            marked = index($0, " JOBWARDEN_JOB=" prefix) > 0
            if (marked == (listing == "environment")) signs[$1 ":" born]++
        }
        listing == "after" {
            live[$1] = $4 !~ /^Z/; parent[$1] = $2; group[$1] = $3; start[$1] = born; rows++
        }
        END {
            if (rows == 0) exit 1
            for (i = split(last, members, " "); i > 0; i--) {
                split(members[i], part, ":"); pid = part[2]
                if (!(pid in start) || start[pid] != part[3]) continue
                inhabited[group[pid]] = 1
                if (part[4] == "tree") ours[pid] = 1
            }
            for (pid in start)
                if (signs[pid ":" start[pid]] == 3 || is_held("S", group[pid])) ours[pid] = 1
            do {
                grew = 0
                for (pid in start)
                    if (!(pid in ours) && (parent[pid] in ours)) grew = ours[pid] = 1
            } while (grew)
            for (pid in start) {
                whole = is_held("S", group[pid]) || is_held("G", group[pid])
                if (!live[pid] || pid + 0 <= 1 || !(whole || (pid in ours))) continue
                target = pid
                if (whole) target = named[group[pid]]++ ? "" : "-" group[pid]
                printf "%s:%s:%s:%s ", target, pid, start[pid], ((pid in ours) ? "tree" : "group")
            }
        }'
}

signal() {
    for member in $found; do
        case ${member%%:*} in
        '' | 0 | 1 | -0 | -1) ;;
        *) kill "-$1" "${member%%:*}" ;;
        esac
    done
}

sweep() {
    found='' looks=0 empty=0 kills=0 grace=''
    while [ "$kills" -lt 60 ]; do
        # Without a listing, no id can be told from a stranger's.
        found=$(select_members) || return
        looks=$((looks + 1))
        if [ -z "$found" ]; then
            # One look can miss a process that forks or execs meanwhile.
            [ "$((empty += 1))" -ge 2 ] && return
        elif [ -z "$grace" ]; then
            signal TERM
            signal CONT
            sleep 2 &
            grace=$! empty=0
        elif [ "$kills" -gt 0 ] || ! kill -0 "$grace"; then
            signal KILL
            kills=$((kills + 1)) empty=0
        fi
        sleep 0.05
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
    sweep
}

prefix=$1
[ "${#prefix}" -eq 10 ] || exit 1
# Whoever ends the host by its name would end the watchdog with it.
trap '' HUP INT QUIT TERM
# The watcher is an orphan from the start: an outer jobwarden that ends this host's descendants
# must leave it to do its work.
exec 3<&0 4<&1 >/dev/null
watch <&3 3<&- &
