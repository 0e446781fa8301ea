# shellcheck shell=bash
# Running steps and background jobs in a script that has `set -e`, and timing them.

logs=$PWD/target/ci/logs
declare -A running_jobs=()

minutes() {
    printf '%d:%02d' $(($1 / 60)) $(($1 % 60))
}

# step COMMAND...: runs the command between a heading and its duration.
step() {
    local start=$SECONDS
    printf '\n== %s\n' "$*"
    "$@"
    printf -- '-- took %s, and ended at %s: %s\n' "$(minutes $((SECONDS - start)))" "$(minutes $SECONDS)" "$*"
}

# start_job FUNCTION: runs the function in the background at a low priority, with a log of its own.
start_job() {
    mkdir -p "$logs"
    # This gives the job a process group, by which all that it started can be ended.
    set -m
    {
        renice --priority 19 --pid "$BASHPID" > /dev/null
        "$1"
    } < /dev/null > "$logs/$1.log" 2>&1 &
    set +m
    running_jobs[$1]=$!
}

# finish_job FUNCTION: waits for the job, prints its log, and fails if it failed.
finish_job() {
    local status=0
    wait "${running_jobs[$1]}" || status=$?
    unset "running_jobs[$1]"
    cat "$logs/$1.log"
    ((status == 0)) || echo "The job $1 failed." >&2
    return "$status"
}

end_jobs() {
    local job
    for job in "${!running_jobs[@]}"; do
        kill -- "-${running_jobs[$job]}" 2> /dev/null || true
        echo "The job $job wasn't waited for. Its log is $logs/$job.log" >&2
    done
}
trap end_jobs EXIT
