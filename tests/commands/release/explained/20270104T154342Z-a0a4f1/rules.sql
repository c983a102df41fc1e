CASE
  WHEN CAST(`age_days` AS FLOAT) < 216F AND CAST(`orders` AS FLOAT) < 13F AND CAST(`refunds` AS FLOAT) >= 7F AND NOT isnan(`refunds`) THEN 'ra0fde4970263'
  WHEN CAST(`age_days` AS FLOAT) < 97F AND CAST(`refunds` AS FLOAT) >= 8F AND NOT isnan(`refunds`) THEN 'rf549f7cbcfc9'
END
