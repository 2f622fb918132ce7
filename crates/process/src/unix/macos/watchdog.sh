# shellcheck shell=sh
# macOS's part of the watchdog, which ../watchdog.sh follows. The host's times are in microseconds.
#
# The ps of macOS shows no sessions, so a command's group stands for its session, and it gives times
# in whole seconds. Otherwise this follows the rules of family.rs.

list() {
    echo "$1"
    TZ=UTC0 ps "$2" -o pid= -o ppid= -o pgid= -o stat= -o lstart= -o command=
}

# Prints each live process as a member. $found holds those of the last look.
select_members() {
    # ps prints the environment as more arguments. A stranger can have the marker as an argument,
    # so it counts only if the listings without the environment, before and after, both lack it.
    # shellcheck disable=SC2016
    { list before -axww; list environment -axwwE; list after -axww; } |
        FOUND=$found awk -v prefix="$prefix" -v looks="$looks" '
        function seconds(name, day, time, year,    month, days, part) {
            month = (index("JanFebMarAprMayJunJulAugSepOctNovDec", name) + 2) / 3
            if (month <= 2) { year--; month += 12 }
            days = 365 * year + int(year / 4) - int(year / 100) + int(year / 400)
            days += int((153 * (month - 3) + 2) / 5) + day - 719469
            split(time, part, ":")
            return sprintf("%.0f", days * 86400 + part[1] * 3600 + part[2] * 60 + part[3])
        }
        function second_of(micros) { return int(micros / 1000000) }
        # An id is not reused while it has a member, and the host held it until a moment ago.
        function is_held(kind, id) {
            if (!((kind id) in ENVIRON)) return 0
            if (id in start) return start[id] + 0 <= second_of(ENVIRON[kind id] + 0)
            return looks == 0 || (id in inhabited)
        }
        function holder(kind, id,    part) { split(ENVIRON[kind id], part, ":"); return part[2] }
        # A marker can be copied. No process of a job is older than it, or in an older group.
        function can_descend(pid, job,    born) {
            if (!(("J" job) in ENVIRON)) return 0
            born = second_of(ENVIRON["J" job] + 0)
            if (group[pid] in start && start[group[pid]] + 0 < born) return 0
            return start[pid] + 0 >= born
        }
        NF == 1 { listing = $1; next }
        $1 !~ /^[0-9]+$/ || $8 !~ /^[0-9]+:[0-9]+:[0-9]+$/ { next }
        {
            born = seconds($6, $7, $8, $9)
            at = index($0, " JOBWARDEN_JOB=" prefix)
        }
        listing != "environment" && !at { lacks[$1 ":" born]++ }
        listing == "environment" && at && !index($0, " __CFBundleIdentifier=") {
            marker[$1 ":" born] = substr($0, at + 25, 9) + 0
        }
        listing == "after" {
            live[$1] = $4 !~ /^Z/; group[$1] = $3; start[$1] = born; rows++
            # A traced process shows its debugger as its parent.
            parent[$1] = $4 ~ /X/ ? 0 : $2
        }
        END {
            if (rows == 0) exit 1
            for (i = split(ENVIRON["FOUND"], members, " "); i > 0; i--) {
                split(members[i], part, ":"); pid = part[2]
                if (part[4] == "blind") inhabited[pid] = 1
                if (!(pid in start) || start[pid] != part[3]) continue
                inhabited[group[pid]] = 1
                if (part[4] == "tree") ours[pid] = part[5]
            }
            for (name in ENVIRON) {
                if (name !~ /^K[0-9]+$/) continue
                for (i = split(ENVIRON[name], part, ":"); i > 1; i -= 2) {
                    pid = part[i - 1]
                    if (pid in start && start[pid] + 0 == second_of(part[i])) ours[pid] = substr(name, 2)
                }
            }
            for (pid in start) {
                id = pid ":" start[pid]
                if (is_held("S", group[pid])) ours[pid] = holder("S", group[pid])
                else if (id in marker && lacks[id] == 2 && can_descend(pid, marker[id])) ours[pid] = marker[id]
            }
            do {
                grew = 0
                for (pid in start) {
                    up = parent[pid]
                    if (pid in ours || !(up in ours) || start[pid] + 0 < start[up] + 0) continue
                    ours[pid] = ours[up]; grew = 1
                }
            } while (grew)
            for (pid in start) {
                whole = is_held("S", group[pid]) || is_held("G", group[pid])
                if (!live[pid] || pid + 0 <= 1 || !(whole || (pid in ours))) continue
                target = pid
                if (whole) target = named[group[pid]]++ ? "" : "-" group[pid]
                kind = (pid in ours) ? "tree:" ours[pid] : "group:" holder("G", group[pid])
                printf "%s:%s:%s:%s ", target, pid, start[pid], kind
            }
        }'
}

# For a sandbox, which refuses to run the setuid ps. The groups that the host held until a moment
# ago are still the jobs'. Each is dropped for good once it is empty, long before its id comes again.
look_blindly() {
    if [ "$looks" -eq 0 ]; then
        found=$(awk 'BEGIN {
            for (name in ENVIRON) {
                if (name !~ /^[SG][0-9]+$/) continue
                split(ENVIRON[name], part, ":")
                printf "-%s:%s:0:blind:%s ", substr(name, 2), substr(name, 2), part[2]
            }
        }')
    fi
    left=
    for member in $found; do
        if send 0 "$member"; then left="$left $member"; fi
    done
    found=$left
}

look() {
    if listed=$(select_members); then found=$listed; else look_blindly; fi
    looks=$((looks + 1))
}

has_waited() { [ "$waited" -ge "$1" ]; }

# Sleeps, and raises $waited to the hundredths of a second that have surely passed since $began.
pause() {
    if [ "$kills" -eq 0 ] && [ "$waited" -gt 300 ]; then nap=25; else nap=05; fi
    sleep "0.$nap"
    [ -n "$began" ] || return 0
    waited=$((waited + ${nap#0}))
    # Looks take time too, and the clock has only whole seconds.
    now=$(date +%s)
    by_clock=$(((${now:-0} - began - 1) * 100))
    if [ "$began" -gt 0 ] && [ "$by_clock" -gt "$waited" ]; then waited=$by_clock; fi
}

end_jobs() {
    waited=0
    while [ "$kills" -le 60 ]; do
        look
        if [ -z "$found" ]; then
            # One look can miss a process that forks or execs meanwhile.
            [ "$((empty += 1))" -ge 2 ] && return
        else
            if [ -z "$began" ] || [ "$empty" -gt 0 ]; then
                signal TERM unasked
                signal CONT unasked
            fi
            signal KILL due
            if [ -z "$others" ]; then kills=$((kills + 1)); else kills=0; fi
            empty=0 began=${began:-$(date +%s || echo 0)}
        fi
        pause
    done
}
