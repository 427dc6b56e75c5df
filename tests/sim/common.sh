# shellcheck shell=bash
# Sourced by the simulated node's commands: where things are, and how to give up.

{ read -r RIG && read -r RIG_CACHE && read -r RIG_BUILD; } < <(readlink -m "${BASH_SOURCE[0]}/.." \
    "${RIG_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/slotgpu-sim}" "${RIG_BUILD:-${BASH_SOURCE[0]}/../../../build/tests}")
export RIG RIG_CACHE RIG_BUILD

# 125 keeps these commands' own failures apart from those of the command that they run.
die() {
    echo "${0##*/}: $*" >&2
    exit 125
}
