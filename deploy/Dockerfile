# From the repository's root: docker build -f deploy/Dockerfile -t kapacitor .
FROM python:3.13-slim AS build
# "server" alone makes a smaller image, which searches by keyword only.
ARG EXTRAS="server semantic"
RUN pip install --no-cache-dir uv
WORKDIR /src
COPY . .
RUN UV_PROJECT_ENVIRONMENT=/opt/kapacitor UV_PYTHON_DOWNLOADS=never \
    uv sync --locked --no-dev --no-editable --no-cache $(printf -- '--extra %s ' $EXTRAS)

FROM python:3.13-slim
RUN useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin app \
    && install -d -o 10001 /var/cache/kapacitor
COPY --from=build /opt/kapacitor /opt/kapacitor
ENV PATH=/opt/kapacitor/bin:$PATH KAPACITOR_CACHE_DIR=/var/cache/kapacitor HF_HOME=/var/cache/kapacitor/hub
USER 10001
EXPOSE 5108
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:5108/readyz', timeout=4)"]
ENTRYPOINT ["kapacitor-server"]
CMD ["serve", "--host", "0.0.0.0"]
