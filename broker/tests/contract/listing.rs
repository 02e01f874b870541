//! Listing queues, a page at a time.

use crate::harness::*;

fn names(urls: &Value) -> Vec<String> {
    items(urls).iter().map(|url| text(url).rsplit('/').next().unwrap().to_owned()).collect()
}

on_both_protocols!(
    async fn queues_are_listed_in_name_order_by_a_plain_prefix(sqs: Sqs) {
        for name in ["b", "ab", "a", "Ab"] {
            sqs.queue(name).await;
        }
        for (prefix, expected) in
            [("", &["Ab", "a", "ab", "b"][..]), ("a", &["a", "ab"]), ("a*", &[])]
        {
            let answer = sqs.ok("ListQueues", json!({"QueueNamePrefix": prefix})).await;
            assert_eq!(names(&answer["QueueUrls"]), expected);
        }
    }

    async fn paging_survives_creations_deletions_and_a_new_page_size(sqs: Sqs) {
        let dead = sqs.queue("dead").await;
        for (action, member) in
            [("ListQueues", "QueueUrls"), ("ListDeadLetterSourceQueues", "queueUrls")]
        {
            let name = |letter| format!("{member}-{letter}");
            let create = async |letter| sqs.queue_with(&name(letter), redrive("dead", 1)).await;
            let page = async |size: u32, token: &Value| {
                let request =
                    json!({"QueueNamePrefix": member, "MaxResults": size, "NextToken": token});
                dead.ok(action, request).await
            };
            let mut queues =
                vec![create('b').await, create('c').await, create('e').await, create('f').await];
            let first = page(2, &Value::Null).await;
            assert_eq!(names(&first[member]), ['b', 'c'].map(name));

            queues.remove(1).ok("DeleteQueue", json!({})).await;
            queues.extend([create('a').await, create('d').await]);
            let last = page(3, &first["NextToken"]).await;
            assert_eq!(names(&last[member]), ['d', 'e', 'f'].map(name));
            assert_eq!(keys(&last), [member]);
            for queue in queues {
                queue.ok("DeleteQueue", json!({})).await;
            }
        }
    }

    async fn a_bad_page_size_or_token_is_refused(sqs: Sqs) {
        let queue = sqs.queue("q").await;
        for action in ["ListQueues", "ListDeadLetterSourceQueues"] {
            for bad in
                [json!({"MaxResults": 0}), json!({"MaxResults": 1001}), json!({"NextToken": "?"})]
            {
                assert_eq!(queue.refused(action, bad).await.code, INVALID);
            }
        }
    }

    async fn without_a_page_size_the_list_silently_stops_at_a_thousand(sqs: Sqs) {
        for n in 0..1001 {
            sqs.broker()
                .request("CreateQueue", json!({"QueueName": format!("{n:04}")}))
                .await
                .unwrap();
        }
        let unpaged = sqs.ok("ListQueues", json!({})).await;
        assert_eq!((keys(&unpaged), items(&unpaged["QueueUrls"]).len()), (vec!["QueueUrls"], 1000));
        let paged = sqs.ok("ListQueues", json!({"MaxResults": 1000})).await;
        let rest = sqs.ok("ListQueues", json!({"NextToken": paged["NextToken"]})).await;
        assert_eq!(names(&rest["QueueUrls"]), ["1000"]);
    }

    async fn only_queues_that_name_a_target_now_are_its_sources(sqs: Sqs) {
        let dead = sqs.queue("dead").await;
        sqs.queue("other").await;
        let kept = sqs.queue_with("kept", redrive("dead", 1)).await;
        sqs.queue_with("changed", redrive("dead", 1)).await.set(redrive("other", 1)).await;
        sqs.queue_with("removed", redrive("dead", 1)).await.set(json!({"RedrivePolicy": ""})).await;
        let sources = dead.ok("ListDeadLetterSourceQueues", json!({})).await;
        assert_eq!(sources, json!({"queueUrls": [kept.url]}));
    }

    async fn a_bad_page_is_refused_in_the_words_of_sqs(sqs: Sqs) {
        let size = "Value for parameter MaxResults is invalid. Reason: MaxResults must be an integer \
                    between 1 and 1000.";
        for (page, message) in [
            (json!({"MaxResults": 0}), size),
            (json!({"MaxResults": 1001}), size),
            (
                json!({"MaxResults": 1, "NextToken": "not a token"}),
                "Invalid or expired next token.",
            ),
        ] {
            assert_eq!(sqs.refused("ListQueues", page).await, invalid(message));
        }
    }
);
