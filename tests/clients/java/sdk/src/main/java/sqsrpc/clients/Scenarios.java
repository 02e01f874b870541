package sqsrpc.clients;

import static software.amazon.awssdk.services.sqs.model.MessageSystemAttributeName.DEAD_LETTER_QUEUE_SOURCE_ARN;
import static software.amazon.awssdk.services.sqs.model.MessageSystemAttributeName.SEQUENCE_NUMBER;

import java.math.BigInteger;
import java.net.URI;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.IntStream;
import software.amazon.awssdk.core.SdkBytes;
import software.amazon.awssdk.services.sqs.SqsClient;
import software.amazon.awssdk.services.sqs.model.ChangeMessageVisibilityBatchRequestEntry;
import software.amazon.awssdk.services.sqs.model.DeleteMessageBatchRequestEntry;
import software.amazon.awssdk.services.sqs.model.EmptyBatchRequestException;
import software.amazon.awssdk.services.sqs.model.Message;
import software.amazon.awssdk.services.sqs.model.MessageAttributeValue;
import software.amazon.awssdk.services.sqs.model.MessageSystemAttributeName;
import software.amazon.awssdk.services.sqs.model.QueueDoesNotExistException;
import software.amazon.awssdk.services.sqs.model.QueueNameExistsException;
import software.amazon.awssdk.services.sqs.model.ReceiptHandleIsInvalidException;
import software.amazon.awssdk.services.sqs.model.SendMessageBatchRequestEntry;
import software.amazon.awssdk.services.sqs.model.SqsException;

/**
 * SQS scenarios for the AWS SDK for Java v2; the argument names one. The SDK itself checks the
 * digests of every body and set of attributes that it sends or receives.
 */
public final class Scenarios {
  private static final String ENDPOINT = System.getenv("AWS_ENDPOINT_URL");
  private static final String TEXT = " héllo\r\n世界\r🦀\t<a b=\"c\">&amp;'+%20 ";
  private static final SdkBytes BYTES = SdkBytes.fromByteArray(new byte[] {0, 13, 10, -128, -1});
  private static final Map<String, MessageAttributeValue> ATTRIBUTES =
      Map.of(
          "text", MessageAttributeValue.builder().dataType("String").stringValue(TEXT).build(),
          "Count", MessageAttributeValue.builder().dataType("Number").stringValue("-12.5").build(),
          "blob",
              MessageAttributeValue.builder().dataType("Binary.raw").binaryValue(BYTES).build());

  private final SqsClient sqs;

  private Scenarios(SqsClient sqs) {
    this.sqs = sqs;
  }

  public static void main(String[] args) {
    try (var sqs = connect(ENDPOINT)) {
      var scenarios = new Scenarios(sqs);
      switch (args[0]) {
        case "standard" -> scenarios.standard();
        case "batches" -> scenarios.batches();
        case "fifo" -> scenarios.fifo();
        case "long-poll" -> scenarios.longPoll();
        case "dead-letters" -> scenarios.deadLetters();
        case "errors" -> scenarios.errors();
        case "host-names" -> scenarios.hostNames();
        default -> throw new IllegalArgumentException("no scenario is named " + args[0]);
      }
    }
    System.out.println("passed " + args[0]);
  }

  private void standard() {
    var url = create("work", Map.of());
    List<Map<String, MessageAttributeValue>> sets =
        List.of(ATTRIBUTES, Map.of("text", ATTRIBUTES.get("text")), Map.of());
    for (var attributes : sets) {
      var sent =
          sqs.sendMessage(r -> r.queueUrl(url).messageBody(TEXT).messageAttributes(attributes));
      var message = receive(url, 0).get(0);
      equal(message.messageId(), sent.messageId());
      equal(message.body(), TEXT);
      equal(message.messageAttributes(), attributes);
      equal(message.md5OfMessageAttributes(), sent.md5OfMessageAttributes());
      equal(sent.md5OfMessageAttributes() == null, attributes.isEmpty());
      sqs.deleteMessage(r -> r.queueUrl(url).receiptHandle(message.receiptHandle()));
    }
    equal(attribute(url, "ApproximateNumberOfMessagesNotVisible"), "0");

    // The digest of a receive covers only the attributes that were asked for.
    sqs.sendMessage(r -> r.queueUrl(url).messageBody(TEXT).messageAttributes(ATTRIBUTES));
    var some = sqs.receiveMessage(r -> r.queueUrl(url).messageAttributeNames("blob"));
    equal(some.messages().get(0).messageAttributes(), Map.of("blob", ATTRIBUTES.get("blob")));
  }

  private void batches() {
    var url = create("work", Map.of());
    var good = IntStream.range(0, 9).mapToObj(n -> n + TEXT).toList();
    var entries = new ArrayList<SendMessageBatchRequestEntry>();
    for (var body : good) {
      var entry = SendMessageBatchRequestEntry.builder().id("m" + entries.size());
      entries.add(entry.messageBody(body).messageAttributes(ATTRIBUTES).build());
    }
    entries.add(SendMessageBatchRequestEntry.builder().id("bad").messageBody("\0").build());
    var sent = sqs.sendMessageBatch(r -> r.queueUrl(url).entries(entries));
    equal(sent.successful().size(), 9);
    equal(
        sent.failed().stream().map(e -> e.id() + " " + e.code() + " " + e.senderFault()).toList(),
        List.of("bad InvalidMessageContents true"));

    release(url, receive(url, 0));
    var messages = receive(url, 0);
    equal(bodies(messages).stream().sorted().toList(), good);
    delete(url, messages);
    equal(attribute(url, "ApproximateNumberOfMessagesNotVisible"), "0");
  }

  private void fifo() {
    var url = create("work.fifo", Map.of("FifoQueue", "true", "ContentBasedDeduplication", "true"));
    for (var body : List.of("one", "two", "one")) {
      sqs.sendMessage(r -> r.queueUrl(url).messageBody(body).messageGroupId("a"));
    }
    var messages = receive(url, 0);
    equal(bodies(messages), List.of("one", "two"));
    var numbers =
        messages.stream().map(m -> new BigInteger(m.attributes().get(SEQUENCE_NUMBER))).toList();
    check(numbers.get(0).compareTo(numbers.get(1)) < 0, "the sequence numbers do not rise");

    sqs.sendMessage(r -> r.queueUrl(url).messageBody("three").messageGroupId("a"));
    sqs.sendMessage(r -> r.queueUrl(url).messageBody("other").messageGroupId("b"));
    equal(bodies(receive(url, 0)), List.of("other"));
    delete(url, messages);
    equal(bodies(receive(url, 0)), List.of("three"));
  }

  private void longPoll() {
    var url = create("work", Map.of("ReceiveMessageWaitTimeSeconds", "1"));
    long start = System.nanoTime();
    equal(sqs.receiveMessage(r -> r.queueUrl(url)).hasMessages(), false);
    check(System.nanoTime() - start > 0.9e9, "the empty poll did not wait");
    sqs.sendMessage(r -> r.queueUrl(url).messageBody("late").delaySeconds(1));
    equal(bodies(receive(url, 20)), List.of("late"));
    check(System.nanoTime() - start < 15e9, "the message did not end the poll");
  }

  private void deadLetters() {
    var dead = create("dead", Map.of("VisibilityTimeout", "0"));
    var arn = attribute(dead, "QueueArn");
    var policy = "{\"deadLetterTargetArn\":\"%s\",\"maxReceiveCount\":2}".formatted(arn);
    var url = create("work", Map.of("RedrivePolicy", policy, "VisibilityTimeout", "0"));
    equal(sqs.listDeadLetterSourceQueues(r -> r.queueUrl(dead)).queueUrls(), List.of(url));
    sqs.sendMessage(r -> r.queueUrl(url).messageBody("poison").messageAttributes(ATTRIBUTES));
    for (var expected : List.of(List.of("poison"), List.of("poison"), List.of())) {
      equal(bodies(receive(url, 0)), expected);
    }
    var source = receive(dead, 0).get(0).attributes().get(DEAD_LETTER_QUEUE_SOURCE_ARN);
    equal(source, attribute(url, "QueueArn"));

    sqs.startMessageMoveTask(r -> r.sourceArn(arn));
    equal(receive(url, 20).get(0).messageAttributes(), ATTRIBUTES);
    var task = sqs.listMessageMoveTasks(r -> r.sourceArn(arn)).results().get(0);
    equal(task.approximateNumberOfMessagesMoved(), 1L);
  }

  private void errors() {
    refused(QueueDoesNotExistException.class, () -> sqs.getQueueUrl(r -> r.queueName("work")));
    var url = create("work", Map.of());
    refused(QueueNameExistsException.class, () -> create("work", Map.of("DelaySeconds", "5")));
    refused(
        ReceiptHandleIsInvalidException.class,
        () -> sqs.deleteMessage(r -> r.queueUrl(url).receiptHandle("nonsense")));
    refused(EmptyBatchRequestException.class, () -> delete(url, List.of()));
    sqs.deleteQueue(r -> r.queueUrl(url));
    refused(QueueDoesNotExistException.class, () -> receive(url, 0));
  }

  private void hostNames() {
    var endpoint = ENDPOINT.replace("127.0.0.1", "localhost");
    try (var other = connect(endpoint)) {
      var url = create("work", Map.of());
      var otherUrl = other.getQueueUrl(r -> r.queueName("work")).queueUrl();
      equal(url, ENDPOINT + "/000000000000/work");
      equal(otherUrl, endpoint + "/000000000000/work");
      other.sendMessage(r -> r.queueUrl(url).messageBody("across"));
      equal(bodies(receive(otherUrl, 0)), List.of("across"));
    }
  }

  private static SqsClient connect(String endpoint) {
    return SqsClient.builder().endpointOverride(URI.create(endpoint)).build();
  }

  private String create(String name, Map<String, String> attributes) {
    return sqs.createQueue(r -> r.queueName(name).attributesWithStrings(attributes)).queueUrl();
  }

  private String attribute(String url, String name) {
    var found = sqs.getQueueAttributes(r -> r.queueUrl(url).attributeNamesWithStrings(name));
    return found.attributesAsStrings().get(name);
  }

  private List<Message> receive(String url, int waitSeconds) {
    return sqs.receiveMessage(
            r ->
                r.queueUrl(url)
                    .maxNumberOfMessages(10)
                    .waitTimeSeconds(waitSeconds)
                    .messageAttributeNames("All")
                    .messageSystemAttributeNames(MessageSystemAttributeName.ALL))
        .messages();
  }

  private void release(String url, List<Message> messages) {
    var entries = new ArrayList<ChangeMessageVisibilityBatchRequestEntry>();
    for (var message : messages) {
      var entry = ChangeMessageVisibilityBatchRequestEntry.builder().id(message.messageId());
      entries.add(entry.receiptHandle(message.receiptHandle()).visibilityTimeout(0).build());
    }
    var result = sqs.changeMessageVisibilityBatch(r -> r.queueUrl(url).entries(entries));
    equal(result.successful().size(), messages.size());
  }

  private void delete(String url, List<Message> messages) {
    var entries = new ArrayList<DeleteMessageBatchRequestEntry>();
    for (var message : messages) {
      var entry = DeleteMessageBatchRequestEntry.builder().id(message.messageId());
      entries.add(entry.receiptHandle(message.receiptHandle()).build());
    }
    var result = sqs.deleteMessageBatch(r -> r.queueUrl(url).entries(entries));
    equal(result.successful().size(), messages.size());
  }

  private static List<String> bodies(List<Message> messages) {
    return messages.stream().map(Message::body).toList();
  }

  private static void check(boolean condition, String complaint) {
    if (!condition) {
      throw new AssertionError(complaint);
    }
  }

  private static void equal(Object actual, Object expected) {
    check(Objects.equals(actual, expected), "expected " + expected + ", got " + actual);
  }

  private static void refused(Class<? extends SqsException> expected, Runnable call) {
    try {
      call.run();
    } catch (SqsException error) {
      if (expected.isInstance(error)) {
        return;
      }
      throw error;
    }
    throw new AssertionError("expected " + expected.getSimpleName());
  }
}
