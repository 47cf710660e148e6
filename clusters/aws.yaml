# An autoscaling cluster on AWS. With boto3 installed and your credentials set up:
#
#     grovetune run sweep.yaml --out results --cluster aws.yaml
#
# Fill in ImageId, with Ubuntu 24.04 for your region. Ray's own default is Ubuntu 18.04, whose C
# library is too old for our requirements.
cluster_name: grovetune
auth_mode: token
max_workers: 8
idle_timeout_minutes: 2

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false  # or released nodes are only stopped, and their disks still cost

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config: &machine
      InstanceType: m5.xlarge
      ImageId: ami-00000000000000000
      BlockDeviceMappings:  # an image's own 8 GB cannot hold torch
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 100}
  worker:
    min_workers: 0
    max_workers: 8
    resources: {}
    node_config:
      <<: *machine
      InstanceType: c5.4xlarge
      # Ray gives a role to the head alone. For `storage: s3://...`, name an instance profile that
      # can write to the bucket, and allow the head's role, ray-autoscaler-v1, iam:PassRole on it.
      # IamInstanceProfile: {Name: grovetune-workers}

# grovetune installs itself after these. Add a line for each package that your trials need.
setup_commands:
  - cloud-init status --wait || true
  - sudo apt-get update -q && sudo apt-get -o DPkg::Lock::Timeout=600 install -qy python3-venv
  - test -d ~/grovetune-env || python3 -m venv ~/grovetune-env
  - grep -qs grovetune-env ~/.bashrc || echo 'source ~/grovetune-env/bin/activate' >> ~/.bashrc
  - pip install --quiet 'ray[default,tune]==2.61.0'  # so that a node that boots later has the same

head_setup_commands:
  - pip install --quiet boto3

# Ray's default would have the dashboard listen on every interface.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
