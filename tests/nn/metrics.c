#include "nn/metrics.h"
#include "base/heap.h"
#include "tests/test.h"

static Evaluation evaluate(const float *probabilities, int samples, int outputs, const Answers *answers) {
    Evaluation evaluation = evaluation_none();
    evaluation.samples = samples, evaluation.top = outputs;
    evaluation.predictions = NEW(Prediction, (size_t)(samples * outputs));
    for (int i = 0; i < samples * outputs; i += outputs)
        predictions_choose(probabilities + i, outputs, outputs, evaluation.predictions + i);
    evaluation_add_classes(&evaluation, answers);
    return evaluation;
}

TEST(the_likeliest_classes_come_in_order_and_the_first_wins_a_tie) {
    float probabilities[101];
    for (int i = 0; i < 101; i++) probabilities[i] = floorf((float)(i * 37 % 101) / 3);
    Prediction chosen[7];
    predictions_choose(probabilities, 101, 7, chosen);
    for (int rank = 0; rank < 7; rank++) {
        int best = 0;
        for (int i = 0; i < 101; i++) best = probabilities[i] > probabilities[best] ? i : best;
        CHECK_EQUAL(chosen[rank].index, best);
        probabilities[best] = -1;
    }
}

TEST(a_class_without_samples_is_no_part_of_the_balanced_accuracy) {
    const float probabilities[][3] = {{1, 0, 0}, {1, 0, 0}, {0, 0, 1}, {0, 1, 0}, {1, 0, 0}};
    Evaluation score = evaluate(&probabilities[0][0], 5, 3, &(Answers){(int32_t[]){0, 0, 0, 1, 1}, 5, 2, NULL});
    CHECK(score.class_count == 3 && score.confusion[2] == 1 && score.confusion[3] == 1);
    CHECK_NEAR(score.balanced_accuracy, (2.0 / 3 + 0.5) / 2, 1e-12);
    CHECK_NEAR(score.classes[1].f1, 2.0 / 3, 1e-12);
    CHECK(score.classes[2].precision == 0 && score.classes[2].recall == 0);
    evaluation_free(&score);
}

TEST(average_precision_takes_equal_probabilities_together) {
    const float probabilities[][2] = {{0.9F, 0.1F}, {0.6F, 0.2F}, {0.6F, 0.3F}, {0.2F, 0.7F}};
    Evaluation score =
        evaluate(&probabilities[0][0], 4, 2, &(Answers){(int32_t[]){1, 1, 0, 1}, 4, 2, (uint8_t[]){0, 0, 1, 0}});
    CHECK_NEAR(score.mean_average_precision, (1 + 2.0 / 3 + 0.75) / 3, 1e-12);
    CHECK(isnan(score.classes[1].average_precision) && isnan(score.balanced_accuracy) && !score.confusion);
    evaluation_free(&score);
}
