---
# Spam filters need the sender's address, which dnat keeps. The servers' default route is the balancer.
lb_farm_smtp:
  group: mail
  vips: [10.0.0.125]
  ports: [smtp, submission]
  topology: dnat
  check: {type: banner, interval: 5s, dialog: [{expect: "220 "}, {send: "QUIT\r\n", expect: "221 "}]}
  limits: {open_per_client: 20}

# A mail program opens several connections, which should meet one server and its caches.
lb_farm_imap:
  group: mail
  vips: [10.0.0.125]
  ports: imaps
  topology: dnat
  check: {type: banner, interval: 5s, tls: true, expect: "* OK"}
  persistence: 30m
