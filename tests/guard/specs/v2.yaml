openapi: 3.0.3
paths:
  /health: {get: {deprecated: true}}
  /parcels:
    get:
      responses: {200: {content: {application/json: {schema: {properties: {id: {type: string}, weight: {}}}}}}}
