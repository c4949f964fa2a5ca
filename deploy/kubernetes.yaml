# Three nodes with TLS and tokens. They need the Secret "paygrid"; docs/deploy.md shows how to make it.
apiVersion: v1
kind: Service
metadata: {name: paygrid-nodes}
spec:
  clusterIP: None
  publishNotReadyAddresses: true # no node is ready before it has found the others
  selector: {app.kubernetes.io/name: paygrid}
  ports:
    - {name: cluster, port: 7700, protocol: TCP}
    - {name: gossip, port: 7700, protocol: UDP}
---
apiVersion: v1
kind: Service
metadata: {name: paygrid}
spec:
  selector: {app.kubernetes.io/name: paygrid}
  ports:
    - {name: https, port: 7780}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: paygrid}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: paygrid}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: paygrid}
spec:
  serviceName: paygrid-nodes
  replicas: 3
  podManagementPolicy: Parallel # one node alone never becomes ready
  minReadySeconds: 30 # for a restarted node to catch up before the next one stops
  selector:
    matchLabels: {app.kubernetes.io/name: paygrid}
  template:
    metadata:
      labels: {app.kubernetes.io/name: paygrid}
    spec:
      terminationGracePeriodSeconds: 45 # a node takes up to 30 to hand over
      enableServiceLinks: false # their variables would begin with PAYGRID_
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: paygrid}
      containers:
        - name: paygrid
          image: paygrid:latest # yours, from deploy/Dockerfile
          imagePullPolicy: IfNotPresent
          args: [serve, --config, /etc/paygrid/grid.yaml]
          env: # all pods share one file, and these replace what it says of a single node
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: PAYGRID_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: PAYGRID_CLUSTER_ADDR, value: "[$(POD_IP)]:7700"}
            - {name: PAYGRID_HTTP_ADDR, value: ":7780"}
            - {name: PAYGRID_DATA_DIR, value: /data/node}
            - {name: PAYGRID_LOG_FORMAT, value: json}
            - {name: PAYGRID_MEMORY_BUDGET, value: 1GiB} # to change it by a reload, put it in the file instead
            - {name: GOMEMLIMIT, value: 3GiB}
          ports:
            - {name: cluster, containerPort: 7700, protocol: TCP}
            - {name: gossip, containerPort: 7700, protocol: UDP}
            - {name: https, containerPort: 7780}
          startupProbe: # the port answers once the stored log has been checked
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe: # never /readyz: a restart does not bring back a quorum
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 3
            timeoutSeconds: 3
          resources: # no CPU limit, as throttling causes elections
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            # The whole Secret, with no subPath, so that an update reaches running pods for "paygrid config reload".
            - {name: config, mountPath: /etc/paygrid, readOnly: true}
      volumes:
        - name: config
          secret: {secretName: paygrid, defaultMode: 288} # 0440
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
