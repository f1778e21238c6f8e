FROM python:3.12.4-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY migrations migrations
COPY src src
RUN python -m venv /opt/holds && /opt/holds/bin/pip install --no-cache-dir --constraint requirements.lock .

FROM python:3.12.4-slim-bookworm
RUN useradd --uid 10001 --no-create-home holds && install --directory --owner holds --mode 700 /var/lib/holds
COPY --from=build /opt/holds /opt/holds
ENV PATH=/opt/holds/bin:$PATH
USER 10001
WORKDIR /var/lib/holds
EXPOSE 8000
HEALTHCHECK --interval=5s --timeout=3s --start-period=20s \
    CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8000/health')"]
CMD ["holds", "serve", "--host", "0.0.0.0"]
