# A sweep as a KubeRay RayJob, for KubeRay 1.5.1 or later: kubectl apply -f rayjob.yaml
#
# Build an image with grovetune, your packages, and your project in /project. Set storage in the
# sweep file: pods' disks go with them, and a retry goes on from there.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: grovetune
spec:
  # --wait covers the autoscaler's own start. Another --out is another sweep.
  # A retry runs the code that the sweep started with, even if the image has been rebuilt.
  entrypoint: >-
    grovetune run /project/sweep.yaml --out /tmp/results --address auto --wait 600
    --on-code-change snapshot
  runtimeEnvYAML: |
    env_vars:
      RAY_JOB_STOP_WAIT_TIME_S: "120"  # more than stop_grace
  backoffLimit: 3  # each retry gets a new cluster
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    autoscalerOptions:
      upscalingMode: Default  # all the pods that are wanted, at once
      idleTimeoutSeconds: 60
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"  # no trials beside the driver
      template:
        spec:
          containers:
            - name: ray-head
              image: my-project:latest
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: trials
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray-worker
                image: my-project:latest
                resources:
                  requests: {cpu: "4", memory: 16Gi}
                  limits: {cpu: "4", memory: 16Gi}
