# The README's example, with piped answers and with no input.
approved=$(printf 'y\ny looks right\n' | cargo run -q --example incident)
echo "$approved"
test "$(grep -c 'Ran: ' <<<"$approved")" = 3
grep -q 'require at least 2 evidence items (current count: 1)' <<<"$approved"

unattended=$(cargo run -q --example incident </dev/null)
test "$(grep -c 'Ran: ' <<<"$unattended")" = 1
grep -q 'The audit log verifies' <<<"$unattended"
