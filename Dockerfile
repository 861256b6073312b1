FROM node:24-bookworm AS build
WORKDIR /opt/quayside
COPY . .
RUN npm ci --include=dev --no-audit --no-fund && npm prune --omit=dev --ignore-scripts

FROM node:24-bookworm-slim
# Temporal's worker reads the system's certificates, which the slim image lacks.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /opt/quayside/package.json /opt/quayside/
COPY --from=build /opt/quayside/node_modules /opt/quayside/node_modules
COPY --from=build /opt/quayside/dist /opt/quayside/dist
RUN chmod +x /opt/quayside/dist/client/quayside.cjs \
  && ln -s /opt/quayside/dist/client/quayside.cjs /usr/local/bin/quayside \
  && install -d -o node -g node /app /app/inputs /app/.quayside
USER node
WORKDIR /app
ENV NODE_ENV=production INPUTS_DIR=/app/inputs QUAYSIDE_LISTEN=0.0.0.0:8470
EXPOSE 8470
ENTRYPOINT ["quayside"]
CMD ["--help"]
