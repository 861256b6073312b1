sources:
  demo:
    sftp:
      host: partner
      port: 2022
      username: partner
      password: ${PARTNER_PASSWORD}
      directory: /outbox
    schedule: { every: 15m }
    feeds:
      products: { match: 'products*.csv', key: [sku] }
