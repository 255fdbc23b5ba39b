openapi: 3.0.3
paths:
  /health: {get: {}}
  /parcels:
    get:
      responses: {200: {content: {application/json: {schema: {$ref: parcel.yaml}}}}}
