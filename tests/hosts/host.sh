#!/bin/sh
# One test host, already inside namespaces of its own: host.sh NAME PYTHON
# It is set up like a machine image that has grovetune's requirements, but not grovetune.
set -eu
hostname "$1"  # with no default route, Ray takes a node's address from its name
for folder in /tmp /home /dev/shm; do mount -t tmpfs none "$folder"; done
mount --bind /run/passwd /etc/passwd
env=/home/ubuntu/grovetune-env
"$2" -m venv --without-pip "$env"
echo /run/packages >"$(echo "$env"/lib/python*/site-packages)/requirements.pth"
printf '#!%s\nfrom ray.scripts.scripts import main\nmain()\n' "$env/bin/python" >"$env/bin/ray"
chmod +x "$env/bin/ray"
echo '{}' >/home/ubuntu/ray_bootstrap_config.yaml  # or Ray looks for a cloud's metadata
/usr/sbin/sshd -D -e -f /dev/null -h /run/host_key -o PidFile=none -o StrictModes=no \
  -o UsePAM=no -o PermitRootLogin=yes -o AuthorizedKeysFile=/run/authorized_keys -o LogLevel=FATAL \
  -o "SetEnv=RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9 AWS_EC2_METADATA_DISABLED=true" &
trap '' TERM
while :; do wait || :; sleep 1; done  # as the first process of its namespace, it reaps the orphans
