sources:
  job_offers:
    url: ${OFFERS_URL}
    schedule: { cron: '0 6 * * *', timezone: Europe/Paris }
    feed:
      records: offer
      key: [reference]
      lists: [skill]
      columns:
        reference: { from: '@reference' }
        title: { required: true }
        city: { from: location.city }
        salary: { type: number }
        published: { type: date, date_format: DD/MM/YYYY }
      ignore: [views]
      load:
        http:
          headers: { Authorization: 'Bearer ${CMS_TOKEN}' }
          create: POST ${CMS_URL}
          update: PUT ${CMS_URL}/{reference}
          delete: DELETE ${CMS_URL}/{reference}
