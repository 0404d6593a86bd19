apiVersion: apps/v1
kind: Deployment
metadata:
  name: coder
  namespace: agents
spec:
  selector:
    matchLabels: {app: coder}
  template:
    metadata:
      labels: {app: coder}
    spec:
      serviceAccountName: coder
      securityContext:
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          image: registry.test/agent:1
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: work, mountPath: /work}
      volumes:
        - name: work
          emptyDir: {}
