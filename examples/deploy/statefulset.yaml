# The nodes of cluster.yaml. README.md says how to make the ConfigMap
# and the Secret that they mount.
apiVersion: v1
kind: Service
metadata:
  name: shuffled
spec:
  clusterIP: None
  # A draining node is not ready, but its senders must still be able to find it.
  publishNotReadyAddresses: true
  selector: {app: shuffled}
  ports:
    - {name: transport, port: 7401}
    - {name: admin, port: 7501}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shuffled
spec:
  serviceName: shuffled
  replicas: 2 # one for each node in the config
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: shuffled}
  template:
    metadata:
      labels: {app: shuffled}
    spec:
      automountServiceAccountToken: false
      # SIGTERM drains the node. Allow for the longest job that cannot leave it.
      terminationGracePeriodSeconds: 300
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: shuffled
          image: shuffled # as built from the Dockerfile, and pushed to your registry
          args: [serve, /etc/shuffled/cluster.yaml, --node, $(POD_NAME)]
          env:
            - {name: GOMEMLIMIT, value: 625MiB} # the worst case that `shuffled check` prints
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: transport, containerPort: 7401}
            - {name: admin, containerPort: 7501}
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            timeoutSeconds: 5
          resources:
            # GOMEMLIMIT, and room for the workers.
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/shuffled, readOnly: true}
            - {name: data, mountPath: /var/lib/shuffled}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
        - name: config
          projected:
            defaultMode: 0440
            sources:
              - configMap: {name: shuffled}
              - secret:
                  name: shuffled
                  items:
                    - {key: ca.crt, path: certs/ca.crt}
                    - {key: node-shuffled-0.crt, path: certs/node-shuffled-0.crt}
                    - {key: node-shuffled-0.key, path: certs/node-shuffled-0.key}
                    - {key: node-shuffled-1.crt, path: certs/node-shuffled-1.crt}
                    - {key: node-shuffled-1.key, path: certs/node-shuffled-1.key}
                    - {key: client.crt, path: certs/client.crt}
                    - {key: client.key, path: certs/client.key}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
