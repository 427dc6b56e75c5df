# shellcheck shell=bash disable=SC2154 # setup sets $dir
# The programs that read what `usage`, `report`, `collect` and `top` write.

for_tests+=(terminal monitoring browser gathering)

debian_terminal() { packages ncurses-base tmux; }
debian_browser() { packages chromium fonts-dejavu-core; }
debian_gathering() { packages rsync; }

# Installing these would start services.
stack_monitoring() {
    debs "bookworm main" -- download prometheus prometheus-node-exporter logrotate libpopt0 \
        systemd libsystemd-shared libapparmor1 libip4tc2 libkmod2
    [[ -x $dir/usr/bin/promtool ]] || fail "unexpected package layout"
}
