package sqsrpc.clients;

import com.amazonaws.services.sqs.AmazonSQSRequesterClientBuilder;
import com.amazonaws.services.sqs.AmazonSQSResponderClientBuilder;
import com.amazonaws.services.sqs.MessageContent;
import java.net.URI;
import java.util.Locale;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import software.amazon.awssdk.services.sqs.SqsClient;
import software.amazon.awssdk.services.sqs.model.SendMessageRequest;

/** AWS's Temporary Queue Client: {@code request QUEUE BODY}, or {@code respond QUEUE}. */
public final class TemporaryQueues {
  private TemporaryQueues() {}

  public static void main(String[] args) throws TimeoutException {
    var endpoint = URI.create(System.getenv("AWS_ENDPOINT_URL"));
    var sqs = SqsClient.builder().endpointOverride(endpoint).build();
    var queue = sqs.getQueueUrl(r -> r.queueName(args[1])).queueUrl();
    if (args[0].equals("request")) {
      request(sqs, queue, args[2]);
    } else {
      respond(sqs, queue);
    }
  }

  private static void request(SqsClient sqs, String queue, String body) throws TimeoutException {
    var requester = AmazonSQSRequesterClientBuilder.standard().withAmazonSQS(sqs).build();
    var request = SendMessageRequest.builder().queueUrl(queue).messageBody(body).build();
    System.out.println(requester.sendMessageAndGetResponse(request, 30, TimeUnit.SECONDS).body());
    // Its shutdown would wait for its open long polls.
    System.exit(0);
  }

  private static void respond(SqsClient sqs, String queue) {
    var responder = AmazonSQSResponderClientBuilder.standard().withAmazonSQS(sqs).build();
    while (true) {
      var received =
          sqs.receiveMessage(
              r -> r.queueUrl(queue).waitTimeSeconds(20).messageAttributeNames("All"));
      for (var message : received.messages()) {
        var response = new MessageContent(message.body().toUpperCase(Locale.ROOT));
        responder.sendResponseMessage(MessageContent.fromMessage(message), response);
        sqs.deleteMessage(r -> r.queueUrl(queue).receiptHandle(message.receiptHandle()));
      }
    }
  }
}
