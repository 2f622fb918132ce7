# shellcheck shell=sh
# Linux's part of the watchdog, which ../watchdog.sh follows. It reads /proc, and counts in ticks.
# Its stderr is a socket, which keeps the pipes of the jobs that are being ended open while it is held.

# Prints the stat of every process, and then the tags and markers of those that may be ours.
read_table() {
    seeds=
    # shellcheck disable=SC2013
    for seed in $(grep -lsE "$tagged|$let_go|(^|[^[:print:]])$marked" /proc/[0-9]*/limits /proc/[0-9]*/environ); do
        seeds="$seeds ${seed%/*}/limits ${seed%/*}/environ"
    done
    # Each line starts with its file's name, which a process cannot forge through its own name. A
    # seed is read before and after its stat, so that the stat cannot be that of a stranger.
    grep -asH '' /proc/[0-9]*/stat
    # shellcheck disable=SC2086
    grep -asHoE "^Max file locks +[1-9][0-9]{18} |$marked" /dev/null $seeds
    # A shell that cannot fork does not get this far.
    echo whole
}

# Prints each live process as a member. $found holds those of the last look.
select_members() {
    # shellcheck disable=SC2016
    read_table | FOUND=$found awk -v prefix="$prefix" -v looks="$looks" '
        # An id is not reused while it has a member, and the host held it until a moment ago.
        function is_held(kind, id) {
            if (!((kind id) in ENVIRON)) return 0
            if (id in start) return start[id] + 0 <= ENVIRON[kind id] + 0
            return looks == 0 || (kind id) in inhabited
        }
        function holder(kind, id,    part) { split(ENVIRON[kind id], part, ":"); return part[2] }
        # A marker can be copied. No process of a job is older than it, or in an older session.
        function can_descend(pid, job,    born) {
            if (!(("J" job) in ENVIRON) || session[pid] == 0) return 0
            born = ENVIRON["J" job] + 0
            if (session[pid] in start && start[session[pid]] + 0 < born) return 0
            return start[pid] + 0 >= born
        }
        $0 == "whole" { is_whole = 1; next }
        { split($0, path, "/"); pid = path[3] }
        path[4] ~ /^limits:/ { tag[pid] = $4; next }
        path[4] ~ /^environ:/ { marker[pid] = substr($0, length($0) - 8) + 0; next }
        {
            sub(/.*\) /, ""); rows++
            live[pid] = ($1 != "Z" && $1 != "X") || $18 > 1
            parent[pid] = $2; group[pid] = $3; session[pid] = $4; start[pid] = $20
        }
        END {
            if (!rows || !is_whole) exit 1
            for (i = split(ENVIRON["FOUND"], list, " "); i > 0; i--) {
                split(list[i], part, ":"); pid = part[2]
                if (!(pid in start) || start[pid] != part[3]) continue
                inhabited["G" group[pid]] = inhabited["S" session[pid]] = 1
                if (part[4] == "tree") ours[pid] = part[5]
            }
            for (name in ENVIRON) {
                if (name !~ /^K[0-9]+$/) continue
                for (i = split(ENVIRON[name], part, ":"); i > 1; i -= 2) {
                    pid = part[i - 1]
                    if (pid in start && start[pid] == part[i]) ours[pid] = substr(name, 2)
                }
            }
            for (pid in start) {
                if (is_held("S", session[pid])) sessions[session[pid]] = holder("S", session[pid])
                if (pid in tag && tag[pid] !~ /^91/) {
                    if (index(tag[pid], prefix) != 1) continue
                    ours[pid] = substr(tag[pid], 11) + 0
                    # A tag is only inherited, so it speaks for a whole session.
                    if (session[pid] > 1) sessions[session[pid]] = ours[pid]
                } else if (pid in marker && can_descend(pid, marker[pid])) ours[pid] = marker[pid]
            }
            do {
                grew = 0
                for (pid in start) {
                    up = parent[pid]
                    if (pid in ours) {
                        if (session[pid] != pid || pid + 0 <= 1 || pid in sessions) continue
                        sessions[pid] = ours[pid]
                    } else if (session[pid] in sessions) ours[pid] = sessions[session[pid]]
                    else if (tag[pid] ~ /^90/) continue
                    else if (up in ours && start[up] + 0 <= start[pid] + 0) ours[pid] = ours[up]
                    else continue
                    grew = 1
                }
            } while (grew)
            for (pid in start) {
                whole = (session[pid] in sessions) || is_held("G", group[pid])
                if (!live[pid] || pid + 0 <= 1 || !(whole || (pid in ours))) continue
                target = pid
                if (whole && group[pid] > 1) target = named[group[pid]]++ ? "" : "-" group[pid]
                kind = (pid in ours) ? "tree:" ours[pid] : "group:" holder("G", group[pid])
                printf "%s:%s:%s:%s ", target, pid, start[pid], kind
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
        case $found in *" -$3:"*) continue ;; esac
        pid=${dir#/proc/} text='' held='' job=''
        eval "held=\${G$pid:-\${S$pid:-}}"
        if [ -n "$held" ] && [ "${held%:*}" -ge "${20}" ]; then
            found="$found -$pid:$pid:${20}:group:${held#*:}"
            continue
        fi
        while IFS= read -r line || { text=$text$line && false; }; do
            text=$text$line
        done <"$dir/$file"
        case $text in
        *"Max file locks            $prefix"?????????" "*)
            target=-$3 text=${text#*"Max file locks            $prefix"}
            ;;
        *"JOBWARDEN_JOB=$prefix"[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]*)
            target=$pid text=${text#*"JOBWARDEN_JOB=$prefix"}
            ;;
        *) continue ;;
        esac
        text=${text%"${text#?????????}"}
        case $text in *[!0-9]*) continue ;; esac
        job=$((1$text - 1000000000))
        eval "held=\${J$job:-}"
        if [ "$target" = "$pid" ] && { [ -z "$held" ] || [ "${held%:*}" -gt "${20}" ]; }; then continue; fi
        found="$found $target:$pid:${20}:tree:$job"
    done
}

look() {
    if [ -z "$can_fork" ] || ! found=$(select_members); then look_unaided; fi
    looks=$((looks + 1))
}

# Reads the jobs' output in the host's stead, so that a handler of TERM does not die of SIGPIPE at
# its first print. Opening a pipe through /proc gives it a reader again.
drain() {
    [ -n "$can_fork" ] || return
    dirs=
    for member in $found; do
        member=${member#*:}
        dirs="$dirs /proc/${member%%:*}/fd"
    done
    # shellcheck disable=SC2012,SC2086
    ls -ln /dev/null $dirs | awk '
        BEGIN {
            for (name in ENVIRON) {
                if (name !~ /^P[0-9]+$/) continue
                for (i = split(ENVIRON[name], part, ":"); i > 0; i--) ours["pipe:[" part[i] "]"] = 1
            }
        }
        /^\/proc\/[0-9]+\/fd:$/ { dir = substr($0, 1, length($0) - 1) }
        $NF in ours { print $NF, dir "/" $(NF - 2) }' | while read -r pipe path; do
        case ${drained:-} in *"$pipe"*) continue ;; esac
        # The descriptor may be another file's by now.
        {
            [ "$(readlink /proc/self/fd/5)" = "$pipe" ] || continue
            cat <&5 &
            drained=${drained:-}$pipe
        } 5<"$path"
    done
}

has_waited() {
    # Without a process to spare, waiting takes a whole core.
    [ "$((now - began))" -ge "$1" ] || { [ -z "$can_fork" ] && [ "$((now - began))" -ge 200 ]; }
}

# Sets $now, in hundredths of a second.
clock() {
    if read -r now _ </proc/uptime; then now=$((${now%.*} * 100 + 1${now#*.})); else now=$((looks * 5)); fi
}

sweep() {
    while [ "$kills" -le 60 ]; do
        look
        clock
        if [ -z "$found" ]; then
            # One look can miss a process that forks or execs meanwhile.
            [ "$((empty += 1))" -ge 2 ] && return
        else
            if [ -z "$began" ] || [ "$empty" -gt 0 ]; then
                drain
                signal TERM unasked
                signal CONT unasked
            fi
            # What outlasts one KILL forks faster than this looks, and has to be stopped first.
            if [ "$((kills % 4))" -eq 0 ]; then signal KILL due; else signal STOP due; fi
            [ -n "$others" ] || kills=$((kills + 1))
            [ -z "$others" ] || kills=0
            empty=0 began=${began:-$now}
        fi
        if [ -z "$can_fork" ]; then
            continue
        elif [ "$kills" -eq 0 ] && [ "$((now - ${began:-$now}))" -gt 300 ]; then
            sleep 0.25 || sleep 1
        else
            sleep 0.05 || sleep 1
        fi
    done
}

end_jobs() {
    tagged="^Max file locks +${prefix}[0-9]{9} "
    marked="JOBWARDEN_JOB=${prefix}[0-9]{9}"
    # What has this mark is no job's, even as the child of a process that has adopted it.
    let_go="^Max file locks +90[0-9]{17} "
    if [ "$containment" = tag ]; then file=limits; else file=environ; fi
    can_fork=1
    # A shell that cannot fork exits.
    trap 'can_fork=; sweep' EXIT
    sweep
    trap - EXIT
    # Its group is itself and the readers of pipes, which a process that was let go would keep alive.
    kill -KILL 0
}
