/* The results of training, for scripts. */
#include "cli/report/training.h"

#include "cli/report/classes.h"

#include <inttypes.h>
#include <math.h>

static void write_workers(const TrainReport *report, JsonWriter *json) {
    const TrainResult *result = &report->result;
    json_integer(json, "workers", result->workers);
    json_open_array(json, "shares");
    for (int i = 0; i < result->workers; i++) json_integer(json, NULL, report->facts->shares[i]);
    json_close(json);
    json_open_array(json, "replica_checksums"); /* as text, since many JSON readers round 64-bit numbers */
    for (int i = 0; i < result->workers; i++) {
        char digits[17];
        snprintf(digits, sizeof digits, "%016" PRIx64, result->replica_checksums[i]);
        json_string(json, NULL, digits);
    }
    json_close(json);
}

static void write_epochs(const TrainReport *report, JsonWriter *json) {
    json_open_array(json, "epochs");
    for (int i = 0; i < report->history->epoch_count; i++) {
        const EpochReport *epoch = &report->history->epochs[i];
        json_open_object(json, NULL);
        json_integer(json, "epoch", (int64_t)epoch->epoch);
        json_integer(json, "step", (int64_t)epoch->step);
        for (int field = 2; EPOCH_FIELDS[field]; field++)
            json_number(json, EPOCH_FIELDS[field], epoch_field(epoch, field));
        json_close(json);
    }
    json_close(json);
    if (report->history->best_epoch) json_integer(json, "best_epoch", report->history->best_epoch);
    else json_null(json, "best_epoch");
}

static void write_cards(const TrainReport *report, JsonWriter *json) {
    json_open_array(json, "telemetry");
    for (int i = 0; i < report->card_count; i++) {
        Telemetry card = card_log_summary(&report->cards[i]);
        json_open_object(json, NULL);
        json_integer(json, "gpu", report->cards[i].card);
        json_number(json, "celsius", card.celsius);
        json_number(json, "clock_mhz", card.clock_mhz);
        json_number(json, "watts", card.watts);
        json_string(json, "throttle", card.throttle_known ? throttle_names(card.throttle).text : NULL);
        json_number(json, "link_generation", card.link_width ? (double)card.link_generation : NAN);
        json_number(json, "link_width", card.link_width ? (double)card.link_width : NAN);
        json_close(json);
    }
    json_close(json);
}

void train_report_print_json(const TrainReport *report) {
    const TrainResult *result = &report->result;
    JsonWriter json = {.file = stdout};
    json_open_object(&json, NULL);
    json_number(&json, "images_per_second", result->images_per_second);
    json_number(&json, "final_loss", result->final_loss);
    json_number(&json, "test_accuracy", result->test_accuracy);
    job_write_json(report->job, &json);
    write_workers(report, &json);
    json_integer(&json, "global_batch_size", report->facts->global_batch);
    json_string(&json, "exchange", report->facts->exchange);
    json_integer(&json, "peak_device_bytes", (int64_t)result->peak_device_bytes);
    json_integer(&json, "steps", result->steps);
    json_number(&json, "seconds", result->seconds);
    json_number(&json, "driver_calls_per_step", result->driver_calls_per_step);
    json_number(&json, "input_wait_seconds", result->input_seconds);
    json_number(&json, "read_wait_seconds", result->read_seconds);
    json_number(&json, "decode_wait_seconds", result->decode_seconds);
    json_bool(&json, "input_bound", train_report_input_bound(report));
    write_epochs(report, &json);
    classes_write_json(&report->job->dataset, &result->test, &json);
    write_cards(report, &json);
    if (report->profile.operation_count) {
        Table table = train_report_profile(report);
        table_write_json(&table, &json, "profile");
        table_free(&table);
    }
    json_close(&json);
}
