# The example of a call that is steered while it runs.
output=$(cargo run --quiet --example long_task)
echo "$output"
grep -q '^agent: Aborted by dana@example.com: it is stuck' <<<"$output"
[ "$(grep -oE '\b(AUTHORIZED|PAUSED|RESUMED|ABORTED|FAILED)\b' <<<"$output" | xargs)" = \
    'AUTHORIZED PAUSED RESUMED ABORTED FAILED' ]
