# shellcheck shell=bash
# For the scripts that install jobwarden outside the checkout, and use it there.

version=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
    echo "$0: $*" >&2
    exit 1
}

# Runs a command as a new user would: with an empty home, and nothing of this environment.
as_newcomer() {
    local home
    home=$(mktemp -d "$work/home.XXXX")
    (cd "$home" && env -i HOME="$home" PATH=/usr/bin:/bin timeout 120 "$@")
}

try_run() {
    local said status=0
    # shellcheck disable=SC2016
    said=$(as_newcomer "$1" run 'echo "$((6 * 7)) from a job"; exit 3') || status=$?
    [[ $said == '42 from a job' && $status == 3 ]] ||
        fail "$1 run printed '$said' and exited with $status"
}

try_mcp() {
    local to from answer
    coproc server { as_newcomer "$1" mcp; }
    local pid=$!
    to=${server[1]}
    exec {from}<&"${server[0]}"
    # Sends the request $2 with the parameters $3 under the id $1, and looks for $4 in its answer.
    ask() {
        printf '{"jsonrpc":"2.0","id":%s,"method":"%s","params":%s}\n' "$1" "$2" "$3" >&"$to"
        while read -r answer <&"$from"; do
            [[ $answer == *"\"id\":$1,"* ]] || continue
            [[ $answer == *"$4"* ]] || fail "the answer to $2 lacks '$4': $answer"
            return
        done
        fail "the MCP server ended without an answer to $2"
    }
    local client='"capabilities":{},"clientInfo":{"name":"release","version":"0"}'
    ask 1 initialize '{"protocolVersion":"2025-06-18",'"$client"'}' '"name":"jobwarden"'
    echo '{"jsonrpc":"2.0","method":"notifications/initialized"}' >&"$to"
    ask 2 tools/list '{}' '"name":"job_start"'
    # shellcheck disable=SC2016
    local job='{"command":"echo $((6 * 7)) from a tool","wait_ms":50000}'
    ask 3 tools/call '{"name":"job_start","arguments":'"$job"'}' '42 from a tool'
    exec {to}>&- {from}<&-
    wait "$pid" || fail "the MCP server exited with $? when its client left"
}

try_program() {
    [[ $(as_newcomer "$1" --version) == "jobwarden $version" ]] || fail "$1 is not version $version"
    try_run "$1"
    try_mcp "$1"
}

# Makes a repository at $1 of the files as they are now, committed or not.
make_repository() {
    local repo=$1
    mkdir "$repo"
    git ls-files -z --cached --others --exclude-standard |
        tar --create --null --ignore-failed-read --files-from - | tar --extract -C "$repo"
    git -C "$repo" init --quiet
    git -C "$repo" add --all
    git -C "$repo" -c user.name=ci -c user.email=ci@localhost -c commit.gpgsign=false \
        commit --quiet --message 'The files under test'
}
