# All that `sqi fleet run` needs, in the namespace of its workers:
#   kubectl apply --namespace NAMESPACE --filename rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sqi-fleet
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sqi-fleet
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, list, delete]
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sqi-fleet
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: sqi-fleet
subjects:
  - kind: ServiceAccount
    name: sqi-fleet
