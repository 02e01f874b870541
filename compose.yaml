# A broker with stored queues. This file has not been tested with a Docker engine.
# Other services reach it with AWS_ENDPOINT_URL=http://sqs:9324.
services:
  sqs:
    build: .
    environment:
      SQS_BROKER_DATA_DIR: /data
    ports:
      - "127.0.0.1:9324:9324"
    volumes:
      - queues:/data

volumes:
  queues:
