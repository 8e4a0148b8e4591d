# A fleet's `pod_template`. It meets the "restricted" Pod Security Standard.
# The fleet adds the command, the variables, the join token and the size.
apiVersion: v1
kind: Pod
metadata:
  labels:
    app.kubernetes.io/name: sqi-worker
  annotations:
    # An idle worker leaves by itself, so the node autoscaler would only ever evict a busy one.
    cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
spec:
  # nodeSelector: {pool: render}
  # tolerations: [{key: render, operator: Exists}]
  securityContext:
    runAsNonRoot: true
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: worker
      image: sqi-worker:1 # or the fleet's `image`
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
      # Only for jobs that do not upload their files:
      # volumeMounts: [{name: projects, mountPath: /projects}]
  # volumes: [{name: projects, persistentVolumeClaim: {claimName: projects}}]
