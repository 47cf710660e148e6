# Your own machines, over SSH, on Ray's cluster launcher:
#
#     grovetune run sweep.yaml --out results --cluster cluster.yaml
#
# Fill in the addresses and the login. Each machine needs rsync, and the same minor version of
# Python (3.11 or later) as `python3`. docs/clusters.md has the rest, and other kinds of cluster.
cluster_name: grovetune
auth_mode: token

provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]

auth:
  ssh_user: ubuntu
  ssh_private_key: ~/.ssh/grovetune  # Ray copies this key to the head, to start the workers

# grovetune installs itself after these, into whichever `python` a login shell finds.
# Add a line here for each package that your trials need.
setup_commands:
  - test -d ~/grovetune-env || python3 -m venv ~/grovetune-env
  - grep -qs grovetune-env ~/.bashrc || echo 'source ~/grovetune-env/bin/activate' >> ~/.bashrc

# The dashboard stays on the head's loopback; grovetune reaches it through SSH.
head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
