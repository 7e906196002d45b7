#!/bin/sh
# Starts the named services on the sandbox's loopback, empty. They end with the command that started them.
set -e
for service; do
    data=$(mktemp -d)
    case $service in
    postgres)
        PATH=$PATH:$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)
        initdb --no-sync --auth=trust --encoding=UTF8 --username="$PGUSER" "$data/db" >/dev/null
        pg_ctl start --silent --pgdata="$data/db" --log="$data/log" --options="-F -k /tmp -h localhost"
        [ "$PGDATABASE" = postgres ] || createdb "$PGDATABASE"
        ;;
    redis)
        redis-server --daemonize yes --bind 127.0.0.1 --dir "$data" --save '' >/dev/null
        until redis-cli ping >/dev/null 2>&1; do sleep 0.02; done
        ;;
    esac
done
