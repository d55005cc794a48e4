#!/bin/sh
# Runs a new PostgreSQL in a temporary directory: postgres.sh PORT DIRECTORY_OF_ITS_PROGRAMS.
set -eu
data=$(mktemp -d)
# hotcold signals the server too. This shell only has to stay until the server has ended.
trap 'rm -rf "$data"' EXIT
trap : INT TERM
cd "$data"

# PostgreSQL refuses to run as root.
as_user() {
    if [ "$(id -u)" = 0 ]; then
        chown nobody .
        setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups "$@"
    else
        "$@"
    fi
}

as_user "$2/initdb" --no-sync --auth trust --username postgres . >/dev/null
as_user "$2/postgres" -D . -h 127.0.0.1 -p "$1" -k '' -c max_connections=2100
