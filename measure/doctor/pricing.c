/* What the findings about hardware cost.
 *
 * How much a fault costs depends on how much of it computing hides, so every figure here comes from forecasts. They
 * start from the measured machine: the description with all the faults that the checks found. Curing one finding alone
 * gives its gain. Curing them one after another, greatest gain first, gives costs that add up to the time lost. */
#include "measure/doctor/pricing.h"

#include "base/heap.h"
#include "base/text.h"
#include "measure/forecast.h"

#include <math.h>
#include <string.h>

/* Gains within this factor count as equal. Then the order of the checks decides, which has what can be mended first. */
static const double SAME_GAIN = 1.1;

/* A cost below this share of a step is the forecast's rounding. */
static const double LEAST_COST = 0.001;

/* Changing a machine. A rate of 0 stands for no limit. */

static double unlimited(double rate) { return rate > 0 ? rate : INFINITY; }

/* Moves `rate` to `to`, provided that this is for the better, or for the worse. */
static void move_rate(double *rate, double to, bool better) {
    if (better == (unlimited(to) > unlimited(*rate))) *rate = to;
}

/* Wherever `marked` differs from the described machine, gives `machine` the value that `source` has there. */
static void change(Machine *machine, const Machine *described, const Machine *marked, const Machine *source,
                   bool better) {
#define CHANGE(field)                                                                                                  \
    if (marked->field != described->field) move_rate(&machine->field, source->field, better)
    for (int part = 0; part < machine->part_count; part++) {
        CHANGE(parts[part].uplink.rate);
        CHANGE(parts[part].memory_rate);
    }
    for (int a = 0; a < machine->gpu_count; a++) {
        CHANGE(gpus[a].behaviour.speed);
        CHANGE(gpus[a].behaviour.peer_rate);
        for (int b = 0; b < machine->gpu_count; b++) {
            CHANGE(nvlinks[a][b].rate);
            if (marked->peer_access[a][b] != described->peer_access[a][b]) machine->peer_access[a][b] = better;
        }
    }
#undef CHANGE
}

static void mend(Machine *machine, const Checkup *checkup, const Finding *finding) {
    if (finding->with) change(machine, checkup->machine, finding->with, checkup->machine, true);
    if (finding->without) change(machine, checkup->machine, finding->without, finding->without, true);
}

/* Forecasts. */

GpuList list_of(const Checkup *checkup, const bool *gpus) {
    GpuList list = {.count = gpus ? 0 : checkup->devices.count};
    if (!gpus) memcpy(list.text, checkup->device_list, sizeof list.text);
    for (int gpu = 0; gpus && gpu < MAX_GPUS; gpu++) {
        if (gpus[gpu]) PHRASE_ADD(list.text, ",", "%d", gpu);
        list.count += gpus[gpu];
    }
    return list;
}

/* NCCL uses a mapping wherever there is one, without timing it against the host. */
static ExchangeOptions ddp_options(const Machine *machine) {
    ExchangeOptions options = {.sync = SYNC_DDP};
    for (int gpu = 0; gpu < machine->gpu_count; gpu++)
        if (machine->gpus[gpu].behaviour.peer_rate > 0) options.transport = TRANSPORT_PEER;
    return options;
}

/* The trainer's gradients are always fp32, so links of twice the rate stand in for gradients of half the size. */
static void double_rates(Machine *machine) {
    for (Part *part = machine->parts; part < machine->parts + machine->part_count; part++)
        part->uplink.rate *= 2, part->memory_rate *= 2;
    for (int a = 0; a < machine->gpu_count; a++) {
        machine->gpus[a].behaviour.peer_rate *= 2;
        for (int b = 0; b < machine->gpu_count; b++) machine->nvlinks[a][b].rate *= 2;
    }
}

/* NaN if no forecast can be made, as when a larger batch does not fit. */
static double forecast_ms(Pricing *pricing, Framework framework, WhatIf what_if) {
    const Checkup *checkup = pricing->checkup;
    const DoctorRequest *job = checkup->request;
    Machine *machine = machine_copy(what_if.machine ? what_if.machine : pricing->measured);
    GpuList gpus = list_of(checkup, what_if.gpus);
    Dataset dataset = *job->dataset;
    ForeignJob foreign = job->foreign;

    /* Of the fastest card, with all its slices. */
    double slices = (double)checkup->devices.count / checkup->gpu_count;
    double one_gpu = 1e3 * slices * job->options.recipe.batch / fastest_pass_ms(checkup);
    ForecastRequest request = {.machine = machine,
                               .devices = gpus.text,
                               .options = job->options,
                               .workers = &gpus.count,
                               .worker_counts = 1,
                               .one_gpu = &one_gpu,
                               .speed = &pricing->speed,
                               .foreign = is_foreign(checkup) ? &foreign : NULL};
    if (is_foreign(checkup)) {
        request.options.exchange.transport = ddp_options(machine).transport;
    } else if (framework == FRAMEWORK_DDP && !is_ddp(checkup)) {
        request.options.exchange = ddp_options(machine);
        dataset.train.slots = NULL; /* PyTorch uploads each batch */
    }
    if (what_if.default_exchange) {
        request.options.exchange.sync = is_ddp(checkup) ? SYNC_DDP : SYNC_AUTO;
        request.options.exchange.no_overlap = false;
    }
    if (what_if.double_batch) request.options.recipe.batch *= 2, foreign.step_ms *= 2, foreign.input_bytes *= 2;
    if (what_if.half_gradients && is_foreign(checkup)) foreign.gradient_bytes = divide_up(foreign.gradient_bytes, 2);
    else if (what_if.half_gradients) double_rates(machine);

    Scaling forecast;
    Error error;
    double alone, ms = NAN;
    if (forecast_run(job->model, &dataset, &request, &forecast, &alone, &error))
        ms = 1e3 * forecast.rows->batch * gpus.count / forecast.rows->images_per_second.mean;
    free(forecast.rows);
    free(machine);
    return ms;
}

double gain_of(Pricing *pricing, Framework framework, WhatIf what_if) {
    double workers = (double)list_of(pricing->checkup, what_if.gpus).count / pricing->checkup->devices.count;
    return pricing->step_ms[framework] / forecast_ms(pricing, framework, what_if) * workers *
           (what_if.double_batch ? 2 : 1);
}

/* Costs. */

typedef struct {
    Finding *finding;
    double gain_ms, cost_ms;
} Price;

/* An insertion sort, greatest gain first. */
static void order_by_gain(Price *prices, int count) {
    for (int i = 1; i < count; i++) {
        Price price = prices[i];
        int place = i;
        for (; place > 0 && price.gain_ms > SAME_GAIN * prices[place - 1].gain_ms; place--)
            prices[place] = prices[place - 1];
        prices[place] = price;
    }
}

/* Two faults may hide each other, so that only the second cure seems to gain anything. Such findings share a cost. */
static void share_hidden_costs(Price *prices, int count) {
    for (int end = 2; end <= count; end++) {
        int first = end - 1;
        double sum = prices[first].cost_ms;
        while (first > 0 && prices[first - 1].cost_ms < sum / (end - first)) sum += prices[--first].cost_ms;
        for (int i = first; i < end; i++) prices[i].cost_ms = sum / (end - first);
    }
}

/* What the first device loses to the hardware's faults even when it trains alone. */
static double lost_alone_ms(Pricing *pricing, Framework framework, const Machine *mended) {
    bool first[MAX_GPUS] = {0};
    first[pricing->checkup->gpus[0]] = true;
    return fmax(0, forecast_ms(pricing, framework, (WhatIf){.gpus = first}) -
                       forecast_ms(pricing, framework, (WhatIf){.machine = mended, .gpus = first}));
}

static int list_gains(Pricing *pricing, Framework framework, Price *prices) {
    int count = 0;
    for (Finding *finding = pricing->diagnosis->findings; finding < pricing->diagnosis->findings + CHECKS; finding++) {
        if (!finding->with && !finding->without) continue;
        Machine *mended = machine_copy(pricing->measured);
        mend(mended, pricing->checkup, finding);
        double step_ms = pricing->step_ms[framework], ms = forecast_ms(pricing, framework, (WhatIf){.machine = mended});
        finding->gain[framework] = step_ms / ms;
        prices[count++] = (Price){finding, step_ms - ms > LEAST_COST * step_ms ? step_ms - ms : 0, 0};
        free(mended);
    }
    return count;
}

static void price_for(Pricing *pricing, Framework framework) {
    Checkup *checkup = pricing->checkup;
    Price prices[CHECKS];
    int count = list_gains(pricing, framework, prices);
    if (!count) return;
    order_by_gain(prices, count);

    Machine *mended = machine_copy(pricing->measured);
    double step_ms = pricing->step_ms[framework], total_ms = 0;
    for (Price *price = prices; price < prices + count; price++) {
        mend(mended, checkup, price->finding);
        double saved_ms =
            price == prices ? price->gain_ms : step_ms - forecast_ms(pricing, framework, (WhatIf){.machine = mended});
        if (saved_ms - total_ms >= LEAST_COST * step_ms) price->cost_ms = saved_ms - total_ms;
        total_ms += price->cost_ms;
    }
    share_hidden_costs(prices, count);

    /* The forecasts must not explain more than was measured. */
    double lost_ms = fmax(0, checkup->step_ms[framework] - checkup->alone_ms);
    if (total_ms > lost_ms) lost_ms += lost_alone_ms(pricing, framework, mended);
    double scale = total_ms > lost_ms ? lost_ms / total_ms : 1;
    for (Price *price = prices; price < prices + count; price++)
        price->finding->ms[framework] = isnan(step_ms) ? NAN : scale * price->cost_ms;
    checkup->explained_ms[framework] = scale * total_ms;
    free(mended);
}

static void price_and_suggest(Pricing *pricing, bool has_faults) {
    Checkup *checkup = pricing->checkup;
    double *step_ms = checkup->step_ms;
    pricing->step_ms[FRAMEWORK_DDP] = forecast_ms(pricing, FRAMEWORK_DDP, (WhatIf){0});
    step_ms[FRAMEWORK_DDP] = is_ddp(checkup) ? step_ms[FRAMEWORK_OWN] : pricing->step_ms[FRAMEWORK_DDP];
    if (step_ms[FRAMEWORK_DDP] < checkup->alone_ms) step_ms[FRAMEWORK_DDP] = checkup->alone_ms;
    bool scales_badly = checkup->devices.count > 1 &&
                        fmax(step_ms[FRAMEWORK_OWN], step_ms[FRAMEWORK_DDP]) > SAME_GAIN * checkup->alone_ms;
    if (!has_faults && !scales_badly) return;

    price_for(pricing, FRAMEWORK_DDP);
    if (is_ddp(checkup)) {
        checkup->explained_ms[FRAMEWORK_OWN] = checkup->explained_ms[FRAMEWORK_DDP];
        for (Finding *finding = pricing->diagnosis->findings; finding < pricing->diagnosis->findings + CHECKS;
             finding++)
            finding->ms[FRAMEWORK_OWN] = finding->ms[FRAMEWORK_DDP];
    } else {
        pricing->step_ms[FRAMEWORK_OWN] = forecast_ms(pricing, FRAMEWORK_OWN, (WhatIf){0});
        price_for(pricing, FRAMEWORK_OWN);
    }
    suggest_repairs(pricing);
    if (checkup->gpu_count > 1) suggest_other_gpus(pricing);
    if (scales_badly) suggest_less_traffic(pricing);
}

void price_hardware(Diagnosis *diagnosis) {
    Checkup *checkup = &diagnosis->checkup;
    Pricing pricing = {.diagnosis = diagnosis, .checkup = checkup, .measured = machine_copy(checkup->machine)};
    bool has_faults = false;
    for (Finding *finding = diagnosis->findings; finding < diagnosis->findings + CHECKS; finding++) {
        if (finding->with) change(pricing.measured, checkup->machine, finding->with, finding->with, false);
        if (!finding->with && !finding->without) continue;
        has_faults = true;
        finding->ms[FRAMEWORK_OWN] = finding->ms[FRAMEWORK_DDP] = NAN;
    }
    pricing.step_ms[FRAMEWORK_DDP] = NAN;
    if (checkup->timed) price_and_suggest(&pricing, has_faults);
    suggest_nccl_setting(&pricing);
    free(pricing.measured);
}
