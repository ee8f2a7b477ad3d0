# A server under whymem. The image needs the whymem binary on its PATH, and no privileges.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 2
  selector:
    matchLabels:
      app: shop
  template:
    metadata:
      labels:
        app: shop
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9100"
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
      containers:
        - name: shop
          image: registry.example.com/shop:1.0
          # Without a host, --metrics listens on loopback, which Prometheus cannot reach from another pod.
          command: [whymem, run, -o, /recordings, --keep, "5", --metrics, "0.0.0.0:9100", --]
          args: [gunicorn, --bind, "0.0.0.0:8000", --workers, "4", "shop:application"]
          env:
            # whymem unpacks its probe here, since the root is read-only.
            - name: XDG_CACHE_HOME
              value: /tmp/cache
          ports:
            - name: http
              containerPort: 8000
            - name: metrics
              containerPort: 9100
          resources:
            requests:
              memory: 2Gi
            limits:
              memory: 2Gi
          # whymem keeps the verdict in /dev/termination-log, and empties it if the job fails for another reason.
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: recordings
              mountPath: /recordings
            - name: tmp
              mountPath: /tmp
      volumes:
        # An emptyDir outlives the container's restarts. To outlive the pod too, use a persistentVolumeClaim.
        - name: recordings
          emptyDir: {}
        - name: tmp
          emptyDir: {}
