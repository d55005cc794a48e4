#!/bin/sh
# Runs nginx with one worker in a temporary directory: nginx.sh PORT DIRECTIVE.
set -eu
directory=$(mktemp -d)
# hotcold signals the server too. This shell only has to stay until the server has ended.
trap 'rm -rf "$directory"' EXIT
trap : INT TERM
chmod 755 "$directory"

cat >"$directory/nginx.conf" <<END
daemon off;
pid pid;
events { worker_connections 12000; }
http {
    access_log off;
    keepalive_requests 1000000000;
    keepalive_timeout 1h;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    proxy_http_version 1.1;
    proxy_set_header Connection "";

    upstream behind { server unix:$directory/socket; keepalive 64; }
    server { listen unix:$directory/socket; return 200 ok; }
    server { listen 127.0.0.1:$1; location / { $2; } }
}
END
PATH=$PATH:/usr/sbin nginx -e stderr -p "$directory" -c nginx.conf
