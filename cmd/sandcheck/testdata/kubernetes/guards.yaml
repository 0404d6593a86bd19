apiVersion: v1
kind: ServiceAccount
metadata: {name: coder, namespace: agents}
automountServiceAccountToken: false
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: deny-all, namespace: agents}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
