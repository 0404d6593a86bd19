# A pod for an agent's commands that is closed to the network, the API server and its node.
# Name your own image, by its digest. Open only what the threat model allows.
apiVersion: v1
kind: Pod
metadata:
  name: agent
  labels: {app: agent}
spec:
  # For tenants who do not trust each other, also name a runtimeClassName of gVisor or Kata.
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: main
      image: busybox:1.37
      command: [sleep, "86400"]
      workingDir: /work
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      resources:
        limits: {cpu: 500m, memory: 256Mi}
      volumeMounts:
        - {name: work, mountPath: /work}
  volumes:
    - name: work
      emptyDir: {sizeLimit: 1Gi}
---
# It counts only if the cluster's network plugin enforces it, which a run finds out.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: agent
spec:
  podSelector:
    matchLabels: {app: agent}
  policyTypes: [Ingress, Egress]
