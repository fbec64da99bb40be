apiVersion: apps/v1
kind: Deployment
metadata:
  name: kapacitor
spec:
  replicas: 3
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app: kapacitor }
  template:
    metadata:
      labels: { app: kapacitor }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Five seconds to leave the Service, then the server's 25 to finish its requests.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: kapacitor }
      containers:
        - name: server
          image: kapacitor
          ports:
            - { name: http, containerPort: 5108 }
          envFrom:
            - configMapRef: { name: kapacitor }
            - secretRef: { name: kapacitor }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 90
          # /healthz does not ask the database, so an outage there restarts nothing.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            preStop:
              exec: { command: [sleep, "5"] }
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            - { name: cache, mountPath: /var/cache/kapacitor }
      volumes:
        - { name: tmp, emptyDir: { sizeLimit: 10Gi } }
        # Each new pod downloads the model for search by meaning into this, and searches by keyword meanwhile.
        - { name: cache, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: kapacitor
spec:
  selector: { app: kapacitor }
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kapacitor
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: kapacitor }
