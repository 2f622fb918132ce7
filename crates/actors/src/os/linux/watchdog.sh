# shellcheck shell=sh
# Ends a system's jobs when its host dies. Only the host holds the other end of stdin.
#
# $1 is the start that all tags of the system share, and $2 is "tag" or "marker". The host writes
# "+PID" and "-PID" for each process group that no tag would find, and "done" when nothing is left.

# Prints the live processes of the system's jobs as PID:START. $1 holds those found before.
members() {
    if [ "$mode" = tag ]; then
        seeds=$(grep -lsE "^Max file locks +${prefix}[0-9]{9} " /proc/[0-9]*/limits)
    else
        seeds=$(grep -lsE "JOBWARDEN_JOB=${prefix}[0-9]{9}" /proc/[0-9]*/environ)
    fi
    if ! command -v awk >/dev/null; then
        for seed in $seeds; do
            seed=${seed#/proc/}
            grep -qs '^State:.Z' "/proc/${seed%/*}/status" || echo "${seed%/*}:"
        done
        return
    fi
    # Each line starts with its file's name, which a process cannot forge through its own name.
    # shellcheck disable=SC2016
    { printf '%s\n' "$seeds"; grep -asH '' /proc/[0-9]*/stat; } |
        awk -v before="$1" -v groups="$groups" -v mode="$mode" '
        { split($0, path, "/"); pid = path[3] }
        path[4] !~ /^stat:/ { ours[pid] = 1; next }
        {
            sub(/.*\) /, "")
            live[pid] = $1 != "Z" || $18 > 1
            parent[pid] = $2; group[pid] = $3; session[pid] = $4; start[pid] = $20
        }
        END {
            count = split(before, list, " ")
            for (i = 1; i <= count; i++) known[list[i]] = 1
            for (pid in start) {
                if (mode == "tag" && pid in ours) sessions[session[pid]] = 1
                if ((pid ":" start[pid]) in known) ours[pid] = 1
            }
            do {
                grew = 0
                for (pid in start)
                    if (!(pid in ours) && (parent[pid] in ours || session[pid] in sessions))
                        grew = ours[pid] = 1
            } while (grew)
            for (pid in start)
                if (live[pid] && (pid in ours || index(groups, " " group[pid] " ")))
                    printf "%s:%s ", pid, start[pid]
        }'
}

signal() {
    for member in $found; do
        [ "${member%:*}" -gt 1 ] && kill -s "$1" "${member%:*}"
    done
}

watch() {
    groups=' '
    while read -r line; do
        case $line in
        done) return ;;
        +*) groups="$groups${line#+} " ;;
        -*) case $groups in *" ${line#-} "*)
            groups="${groups%% "${line#-}" *} ${groups#* "${line#-}" }" ;; esac ;;
        esac
    done
    found=$(members '')
    signal TERM
    signal CONT
    sleep 2 &
    grace=$!
    while [ -n "$found" ] && kill -0 "$grace"; do
        sleep 0.05 || sleep 1
        found=$(members "$found")
    done
    rounds=0
    while [ -n "$found" ] && [ "$((rounds += 1))" -le 100 ]; do
        signal KILL
        found=$(members "$found")
    done
    kill "$grace"
}

prefix=$1
mode=$2
[ "${#prefix}" -eq 10 ] || exit 1
trap '' HUP INT QUIT
# The watcher is an orphan from the start: an outer jobwarden that ends this host's descendants
# must leave it to do its work.
exec 3<&0
watch <&3 3<&- &
