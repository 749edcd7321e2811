# shellcheck shell=sh
bash -c 'exec 3<>/dev/tcp/127.0.0.1/8080; printf "GET / HTTP/1.0\r\n\r\n" >&3; cat <&3' |
  grep -q 'Open for business'
