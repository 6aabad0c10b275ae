"""HAProxy and nginx, set up for speed: one worker for the one CPU, no logs or checks, backend connections reused."""

from bench.model import PORT, Balancer
from bench.testbed import Testbed
from lab.node import Node

_HAPROXY = """
global
  nbthread 1
  maxconn 4096
listen farm
  mode {mode}
  bind {vip}:{port}
  balance {balance}
  timeout connect 5s
  timeout client 30s
  timeout server 30s
  option splice-auto
  option tcp-smart-accept
  option tcp-smart-connect
  {reuse}
{servers}
"""
_NGINX = """
include /etc/nginx/modules-enabled/*.conf;
user www-data;
pid /run/nginx.pid;
worker_processes 1;
worker_rlimit_nofile 8192;
events { worker_connections 4096; multi_accept on; }
"""
_NGINX_MODES = {
    "tcp": """
stream {{
  upstream farm {{ {servers} }}
  server {{ listen {vip}:{port} backlog=4096; proxy_pass farm; proxy_buffer_size 64k; }}
}}
""",
    "http": """
http {{
  access_log off;
  upstream farm {{ {servers} keepalive 256; keepalive_requests 1000000; }}
  server {{
    listen {vip}:{port} backlog=4096 deferred;
    location / {{
      proxy_pass http://farm;
      proxy_http_version 1.1;
      proxy_set_header Connection "";
      proxy_buffers 16 64k;
      proxy_max_temp_file_size 0;
    }}
  }}
}}
""",
}
MANY_PORTS: dict[str, int | str] = {"net.ipv4.ip_local_port_range": "1024 65535", "net.ipv4.tcp_tw_reuse": 1}


def start_haproxy(testbed: Testbed, balancer: Balancer) -> None:
    """Start it in the mode that the balancer's topology names."""
    node, [vip] = testbed.node(balancer), testbed.vips(balancer)
    servers = "\n".join(f"  server {address} {address}:{PORT}" for address in testbed.addresses(balancer))
    reuse = "http-reuse always" if balancer.topology == "http" else ""
    balance = "leastconn" if balancer.follows_load else "roundrobin"
    text = _HAPROXY.format(mode=balancer.topology, vip=vip, port=PORT, balance=balance, reuse=reuse, servers=servers)
    node.namespace.set_sysctls(MANY_PORTS)
    node.run("cat >/etc/haproxy/haproxy.cfg && systemctl start haproxy", stdin=text)


def start_nginx(testbed: Testbed, balancer: Balancer) -> None:
    """Start it as a stream or an HTTP proxy."""
    node, [vip] = testbed.node(balancer), testbed.vips(balancer)
    servers = "least_conn; " * balancer.follows_load
    servers += " ".join(f"server {address}:{PORT};" for address in testbed.addresses(balancer))
    node.namespace.set_sysctls(MANY_PORTS)
    run_nginx(node, _NGINX_MODES[balancer.topology].format(vip=vip, port=PORT, servers=servers))


def run_nginx(node: Node, block: str) -> None:
    """Start nginx with this http or stream block."""
    node.run("cat >/etc/nginx/nginx.conf && systemctl start nginx", stdin=_NGINX + block)
