# The console in headless Chromium, and a build that lacks the channels which its policy names.
if ! command -v chromedriver >/dev/null; then
    apt_install --no-install-recommends chromium chromium-driver
fi
cargo test --workspace --test cli web::browser -- --ignored
# Alone, since the workspace turns `http` on.
cargo test -p shani --test gate with_a_channel_that_the_build_lacks
