# An account with the least that sandcheck needs. README.md tells how to bind it to the namespaces to check.
apiVersion: v1
kind: Namespace
metadata:
  name: sandcheck
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: sandcheck, namespace: sandcheck}
automountServiceAccountToken: false
---
# For --helper-namespace. No NetworkPolicy may isolate it. It is apart from the account's own
# namespace, so that the right to make helpers is no right to that account's token.
apiVersion: v1
kind: Namespace
metadata:
  name: sandcheck-helpers
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
# All that is granted across the cluster. None of it changes anything.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: sandcheck-cluster}
rules:
  # The versions of the kernel, the kubelet and the runtime, and the handler of a pod's class.
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [get]}
  # The API server's addresses.
  - {apiGroups: [""], resources: [services], resourceNames: [kubernetes], verbs: [get]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], resourceNames: [kubernetes], verbs: [get]}
  # What a workload's account may do, and about which namespaces and named objects to ask.
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings, clusterrolebindings, roles, clusterroles], verbs: [list]}
  # Whether a claim leads to a path of the node.
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get]}
  # Whether another vendor's policy bears on a pod. Only kinds that the cluster has are asked for.
  - {apiGroups: [cilium.io], resources: [ciliumnetworkpolicies, ciliumclusterwidenetworkpolicies], verbs: [list]}
  - {apiGroups: [crd.projectcalico.org, projectcalico.org], resources: [networkpolicies, globalnetworkpolicies], verbs: [list]}
  - {apiGroups: [networking.k8s.aws], resources: [applicationnetworkpolicies, clusternetworkpolicies], verbs: [list]}
  - {apiGroups: [crd.antrea.io], resources: [networkpolicies, clusternetworkpolicies], verbs: [list]}
  - {apiGroups: [policy.networking.k8s.io], resources: [adminnetworkpolicies, baselineadminnetworkpolicies, clusternetworkpolicies], verbs: [list]}
  - {apiGroups: [networking.gke.io], resources: [fqdnnetworkpolicies], verbs: [list]}
  - {apiGroups: [k8s.ovn.org], resources: [egressfirewalls], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: sandcheck-cluster}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sandcheck-cluster}
subjects: [{kind: ServiceAccount, name: sandcheck, namespace: sandcheck}]
---
# To check a namespace's running pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: sandcheck-pods}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list]}
  # An exec over WebSocket is a get, and over SPDY a create.
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list]}
  # The labels by which a policy may choose the pod's own namespace.
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - {apiGroups: [""], resources: [services], verbs: [list]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get]}
  # Why a pod does not start.
  - {apiGroups: [""], resources: [events], verbs: [list]}
---
# To start copies of a pod, or helpers.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: sandcheck-copies}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, delete]}
---
# To check a manifest, with its NetworkPolicies.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: sandcheck-manifests}
rules:
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, create, delete]}
---
# To check a manifest of Agent Sandbox's kinds, whose controller makes the pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: sandcheck-agent-sandboxes}
rules:
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get]}
  - {apiGroups: [agents.x-k8s.io], resources: [sandboxes], verbs: [get, list, create, delete]}
  - {apiGroups: [extensions.agents.x-k8s.io], resources: [sandboxtemplates, sandboxwarmpools, sandboxclaims], verbs: [get, list, create, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: sandcheck-pods, namespace: sandcheck-helpers}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sandcheck-pods}
subjects: [{kind: ServiceAccount, name: sandcheck, namespace: sandcheck}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: sandcheck-copies, namespace: sandcheck-helpers}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sandcheck-copies}
subjects: [{kind: ServiceAccount, name: sandcheck, namespace: sandcheck}]
---
# For `sandcheck fleet collect`. A shard gets pods too, to tell that a killed attempt's helpers may go.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: sandcheck-fleet, namespace: sandcheck}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: sandcheck-fleet, namespace: sandcheck}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sandcheck-fleet}
subjects: [{kind: ServiceAccount, name: sandcheck, namespace: sandcheck}]
