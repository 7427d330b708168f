# fsGroup gives the container's group access.
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: hunter2}
---
apiVersion: v1
kind: Pod
metadata: {name: private-mode}
spec:
  securityContext: {runAsUser: 1000, fsGroup: 1000}
  containers:
    - name: app
      image: busybox
      command: [sleep, "86400"]
      volumeMounts:
        - {name: login, mountPath: /login}
  volumes:
    - {name: login, secret: {secretName: login, defaultMode: 0400}}
